import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Sends one message to TestQueue, as any first ActiveMQ program does. */
public class Producer {
    public static void main(String[] arguments) throws JMSException {
        String url = System.getProperty("url", "tcp://localhost:61616");
        Connection connection = new ActiveMQConnectionFactory(url).createConnection();
        try {
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            MessageProducer producer = session.createProducer(session.createQueue("TestQueue"));
            producer.send(session.createTextMessage("Hello from Java"));
            System.out.println("Sent to TestQueue");
        } finally {
            connection.close();
        }
    }
}
