package suite;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotNull;

import java.util.ArrayList;
import java.util.Enumeration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import javax.jms.*;
import org.junit.After;
import org.junit.Rule;
import org.junit.rules.Timeout;

/** Gives each test a name of its own, and closes its connections. Each client's Fixture extends it. */
public abstract class Common {
    static final long WAIT_MS = 20_000;
    static final String URL = System.getProperty("url");
    static final String USER = System.getProperty("user");
    static final String PASSWORD = System.getProperty("password");
    static final int AUTO = Session.AUTO_ACKNOWLEDGE;
    static final int CLIENT = Session.CLIENT_ACKNOWLEDGE;
    static final int TRANSACTED = Session.SESSION_TRANSACTED;

    @Rule public final Timeout timeout = Timeout.seconds(120);

    final String name = "t" + UUID.randomUUID().toString().replace("-", "");
    private final List<Connection> connections = new CopyOnWriteArrayList<>();
    private Session shared;

    @After
    public void closeConnections() {
        for (Connection connection : connections) {
            try {
                connection.close();
            } catch (JMSException alreadyBroken) {
                // Some tests break a connection on purpose.
            }
        }
    }

    /** A started connection. Each option is one for the client's URL, without the "jms.". */
    Connection connect(String... options) throws JMSException {
        return connectTo(URL, options);
    }

    abstract Connection connectTo(String url, String... options) throws JMSException;

    <C extends Connection> C started(C connection) throws JMSException {
        connections.add(connection);
        connection.start();
        return connection;
    }

    /** A session on a connection of its own. */
    Session session(int mode, String... options) throws JMSException {
        return connect(options).createSession(mode == TRANSACTED, mode);
    }

    /** The test's session for plain sending and looking. */
    Session plain() throws JMSException {
        return shared = shared == null ? session(AUTO) : shared;
    }

    void send(Destination destination, String... texts) throws JMSException {
        send(plain(), destination, texts);
    }

    static void send(Session session, Destination destination, String... texts) throws JMSException {
        MessageProducer producer = session.createProducer(destination);
        for (String text : texts) {
            producer.send(session.createTextMessage(text));
        }
        producer.close();
    }

    void sendWith(Destination destination, String text, String property, Object value)
            throws JMSException {
        Message message = plain().createTextMessage(text);
        message.setObjectProperty(property, value);
        plain().createProducer(destination).send(message);
    }

    static String[] numbers(int count) {
        return java.util.stream.IntStream.range(0, count).mapToObj(n -> "" + n).toArray(String[]::new);
    }

    static String text(Message message) throws JMSException {
        return ((TextMessage) message).getText();
    }

    static Message next(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(WAIT_MS);
        assertNotNull("no message came", message);
        return message;
    }

    static <T> T next(BlockingQueue<T> events) throws InterruptedException {
        T event = events.poll(WAIT_MS, TimeUnit.MILLISECONDS);
        assertNotNull("nothing happened", event);
        return event;
    }

    /** Receives these texts in this order, and gives the last message. */
    static Message expect(MessageConsumer consumer, String... texts) throws JMSException {
        Message message = null;
        for (String text : texts) {
            message = next(consumer);
            assertEquals(text, text(message));
        }
        return message;
    }

    /** Checks that the queue holds these and no more, by a marker that must follow them. */
    void expectOnly(Queue source, String... texts) throws JMSException {
        send(source, "end");
        MessageConsumer consumer = plain().createConsumer(source);
        expect(consumer, texts);
        expect(consumer, "end");
        consumer.close();
    }

    List<String> browse(Queue source, String selector) throws JMSException {
        List<String> texts = new ArrayList<>();
        QueueBrowser browser = plain().createBrowser(source, selector);
        for (Enumeration<?> all = browser.getEnumeration(); all.hasMoreElements(); ) {
            texts.add(text((Message) all.nextElement()));
        }
        browser.close();
        return texts;
    }

    static int deliveryCount(Message message) throws JMSException {
        return message.getIntProperty("JMSXDeliveryCount");
    }

    /** Repeats a check until it holds. */
    static void eventually(org.junit.function.ThrowingRunnable check) throws Throwable {
        for (long end = System.currentTimeMillis() + WAIT_MS; ; Thread.sleep(20)) {
            try {
                check.run();
                return;
            } catch (AssertionError | JMSException notYet) {
                if (System.currentTimeMillis() > end) {
                    throw notYet;
                }
            }
        }
    }
}
