import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQMessageProducer;
import org.apache.activemq.AsyncCallback;

/** ActiveMQ's client. */
final class Provider {
    static ConnectionFactory factory(String url, String user, String password) {
        ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory(user, password, url);
        // As large as the other clients'. The default of 100 would stall batches of 100.
        factory.getPrefetchPolicy().setDurableTopicPrefetch(1000);
        return factory;
    }

    static void sendAhead(MessageProducer producer, Message message, Runnable confirmed) throws JMSException {
        ((ActiveMQMessageProducer) producer).send(message, new AsyncCallback() {
            @Override public void onSuccess() { confirmed.run(); }
            @Override public void onException(JMSException error) { error.printStackTrace(); }
        });
    }
}
