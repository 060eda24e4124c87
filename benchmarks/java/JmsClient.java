import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Semaphore;
import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.ConnectionFactory;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;

/** A JMS client with its defaults; each has a Provider of its own. A batch is a transaction. */
final class JmsClient implements Drive.Client {
    private final Drive run;
    private final ConnectionFactory factory;
    private final List<Connection> connections = new ArrayList<>();

    JmsClient(Drive run, String url, String user, String password) {
        this.run = run;
        factory = Provider.factory(url, user, password);
    }

    private Session session(String clientId, int mode) throws JMSException {
        Connection connection = factory.createConnection();
        connections.add(connection);
        if (clientId != null) connection.setClientID(clientId);
        connection.start();
        return connection.createSession(mode == Session.SESSION_TRANSACTED, mode);
    }

    @Override
    public void listen(int number) throws JMSException {
        String name = run.topic ? run.name + "-" + number : null;
        Session session =
                session(name, run.batch > 1 ? Session.CLIENT_ACKNOWLEDGE : Session.AUTO_ACKNOWLEDGE);
        MessageConsumer consumer = run.topic
                ? session.createDurableSubscriber(session.createTopic(run.name), name)
                : session.createConsumer(
                        session.createQueue(run.name), run.selective ? "share = " + number : null);
        int[] taken = {0};
        consumer.setMessageListener(message -> {
            try {
                byte[] body = new byte[run.size];
                ((BytesMessage) message).readBytes(body);
                run.received(number, body);
                if (run.batch > 1 && ++taken[0] % run.batch == 0) message.acknowledge();
                run.settled();
            } catch (JMSException error) {
                throw new IllegalStateException(error);
            }
        });
    }

    @Override
    public Drive.Sender sender() throws JMSException {
        if (!run.reconnects) return connected();
        return new Drive.Sender() {
            @Override
            public void send(int index, byte[] body) throws Exception {
                connected().send(index, body);
                connections.remove(connections.size() - 1).close();
            }

            @Override
            public void confirm() {}
        };
    }

    private Drive.Sender connected() throws JMSException {
        boolean transacted = run.batch > 1 && run.ahead == 0;
        Session session =
                session(null, transacted ? Session.SESSION_TRANSACTED : Session.AUTO_ACKNOWLEDGE);
        Semaphore room = new Semaphore(run.ahead);
        MessageProducer producer = session.createProducer(
                run.topic ? session.createTopic(run.name) : session.createQueue(run.name));
        producer.setDeliveryMode(
                run.persistent ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT);
        return new Drive.Sender() {
            @Override
            public void send(int index, byte[] body) throws JMSException {
                BytesMessage message = session.createBytesMessage();
                message.writeBytes(body);
                if (run.selective) message.setIntProperty("share", index / run.batch % run.consumers);
                if (run.ahead == 0) {
                    producer.send(message);
                } else {
                    room.acquireUninterruptibly();
                    Provider.sendAhead(producer, message, room::release);
                }
            }

            @Override
            public void confirm() throws JMSException {
                if (transacted) session.commit();
            }
        };
    }

    @Override
    public void close() throws JMSException {
        for (Connection connection : connections) connection.close();
    }
}
