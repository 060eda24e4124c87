import jakarta.jms.*;
import org.apache.qpid.jms.JmsConnectionFactory;

/** Qpid JMS. */
final class Provider {
    static ConnectionFactory factory(String url, String user, String password) {
        return new JmsConnectionFactory(user, password, url);
    }

    static void sendAhead(MessageProducer producer, Message message, Runnable confirmed) throws JMSException {
        producer.send(message, new CompletionListener() {
            @Override public void onCompletion(Message sent) { confirmed.run(); }
            @Override public void onException(Message sent, Exception error) { error.printStackTrace(); }
        });
    }
}
