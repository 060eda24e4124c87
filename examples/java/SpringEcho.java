import javax.jms.*;
import javax.naming.InitialContext;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;

/** A Spring listener container answers, in a transaction, what a JmsTemplate asks. */
public class SpringEcho {
    public static void main(String[] arguments) throws Exception {
        ConnectionFactory factory = InitialContext.doLookup("ConnectionFactory");
        Queue queue = InitialContext.doLookup("Queue/myqueue");

        SessionAwareMessageListener<TextMessage> shout = (request, session) -> session
                .createProducer(request.getJMSReplyTo())
                .send(session.createTextMessage(request.getText().toUpperCase()));
        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(factory);
        container.setDestination(queue);
        container.setSessionTransacted(true);
        container.setMessageListener(shout);
        container.afterPropertiesSet();
        container.start();
        try {
            Message reply = new JmsTemplate(factory)
                    .sendAndReceive(queue, session -> session.createTextMessage("Hello, Spring"));
            System.out.println("The reply: " + ((TextMessage) reply).getText());
        } finally {
            container.shutdown();
        }
    }
}
