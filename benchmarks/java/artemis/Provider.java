import javax.jms.*;
import org.apache.activemq.artemis.jms.client.ActiveMQConnectionFactory;

/** Artemis's own client. */
final class Provider {
    static ConnectionFactory factory(String url, String user, String password) {
        // Without the window it confirms no asynchronous send.
        return new ActiveMQConnectionFactory(url + "?confirmationWindowSize=1048576", user, password);
    }

    static void sendAhead(MessageProducer producer, Message message, Runnable confirmed) throws JMSException {
        producer.send(message, new CompletionListener() {
            @Override public void onCompletion(Message sent) { confirmed.run(); }
            @Override public void onException(Message sent, Exception error) { error.printStackTrace(); }
        });
    }
}
