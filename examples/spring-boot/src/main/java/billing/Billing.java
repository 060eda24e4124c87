package billing;

import java.util.List;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jms.annotation.JmsListener;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.messaging.handler.annotation.Header;

/** Turns each order into one invoice, though billing one of them fails the first time. */
@SpringBootApplication
public class Billing {
    private final JmsTemplate jms;

    Billing(JmsTemplate jms) {
        this.jms = jms;
    }

    /** The order's receipt and the invoice's send are one transaction. */
    @JmsListener(destination = "examples/billable")
    void bill(String order, @Header("JMSXDeliveryCount") int attempt) {
        jms.convertAndSend("examples/billed", "Invoice for " + order + ", at attempt " + attempt);
        if (order.equals("coffee") && attempt == 1) {
            throw new IllegalStateException("The ledger is busy.");
        }
    }

    public static void main(String[] arguments) {
        try (ConfigurableApplicationContext application = SpringApplication.run(Billing.class, arguments)) {
            JmsTemplate jms = application.getBean(JmsTemplate.class);
            List<String> orders = List.of("tea", "coffee", "cocoa");
            orders.forEach(order -> jms.convertAndSend("examples/billable", order));
            orders.forEach(order -> System.out.println(jms.receiveAndConvert("examples/billed")));
        }
    }
}
