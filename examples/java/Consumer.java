import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Waits for one message on TestQueue and prints it. */
public class Consumer {
    public static void main(String[] arguments) throws JMSException {
        String url = System.getProperty("url", "tcp://localhost:61616");
        Connection connection = new ActiveMQConnectionFactory(url).createConnection();
        try {
            connection.start();
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            MessageConsumer consumer = session.createConsumer(session.createQueue("TestQueue"));
            System.out.println("Received: " + ((TextMessage) consumer.receive()).getText());
        } finally {
            connection.close();
        }
    }
}
