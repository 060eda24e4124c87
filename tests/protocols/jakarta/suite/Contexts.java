package suite;

import static org.junit.Assert.*;

import jakarta.jms.*;
import jakarta.jms.IllegalStateException;
import jakarta.jms.Queue;
import java.util.*;
import java.util.concurrent.*;
import org.junit.Test;

/** The simplified API, asynchronous sends, and the life of a connection. */
public class Contexts extends Fixture {
    /** MSG-18, LIFE-1 */
    @Test
    public void aContextSendsAndReceives() {
        inContext(AUTO, context -> {
            context.createProducer().setProperty("n", 1).setJMSType("t").setPriority(6).send(queue, "text");
            context.createProducer().send(queue, Map.of("a", 1L)).send(queue, new byte[] {1});
            JMSConsumer consumer = context.createConsumer(queue, "JMSPriority = 4 OR (n = 1 AND JMSType = 't')");
            assertEquals("text", consumer.receiveBody(String.class, WAIT_MS));
            assertEquals(Map.of("a", 1L), consumer.receiveBody(Map.class, WAIT_MS));
            assertArrayEquals(new byte[] {1}, consumer.receiveBody(byte[].class, WAIT_MS));
            assertThrows(InvalidSelectorRuntimeException.class, () -> context.createConsumer(queue, "="));
        });
    }

    /** ACK-10 */
    @Test
    public void aBodyOfAnotherTypeIsOfferedAgain() {
        inContext(AUTO, context -> {
            context.createProducer().send(queue, "text");
            JMSConsumer consumer = context.createConsumer(queue);
            assertThrows(MessageFormatRuntimeException.class, () -> consumer.receiveBody(Map.class, WAIT_MS));
            assertEquals("text", consumer.receiveBody(String.class, WAIT_MS));
        });
    }

    /** TX-1, TX-2 */
    @Test
    public void aTransactedContextAndItsSibling() {
        inContext(TRANSACTED, context -> {
            try (JMSContext sibling = context.createContext(CLIENT)) {
                JMSConsumer consumer = sibling.createSharedConsumer(topic, name);
                context.createProducer().send(topic, "rolled back");
                context.rollback();
                context.createProducer().setDeliveryDelay(300).send(topic, "committed");
                context.commit();
                assertEquals("committed", consumer.receiveBody(String.class, WAIT_MS));
                sibling.acknowledge();
            }
        });
    }

    /** LIFE-8, LIFE-9, LIFE-10, QUEUE-3 */
    @Test
    public void asynchronousSendsCompleteInOrder() throws Exception {
        List<String> completed = new CopyOnWriteArrayList<>();
        Thread sender = Thread.currentThread();
        CompletionListener listener = new CompletionListener() {
            @Override public void onCompletion(Message message) { note(message, Thread.currentThread() == sender ? "!" : ""); }
            @Override public void onException(Message message, Exception error) { note(message, error.toString()); }

            private void note(Message message, String trouble) {
                try {
                    completed.add(text(message) + trouble);
                } catch (JMSException error) {
                    completed.add(error.toString());
                }
            }
        };
        inContext(AUTO, context -> {
            JMSProducer producer = context.createProducer().setAsync(listener);
            for (String text : numbers(2500)) {
                producer.send(queue, text);
            }
            context.createProducer().send(queue, "synchronous");
        });
        assertEquals(List.of(numbers(2500)), completed);
        MessageConsumer consumer = plain().createConsumer(queue);
        expect(consumer, numbers(2500));
        expect(consumer, "synchronous");
    }

    /** LIFE-1, LIFE-2, LIFE-4, LIFE-5 */
    @Test
    public void stopAndClose() throws Exception {
        Connection connection = connect();
        connection.stop();
        Session session = connection.createSession(AUTO);
        MessageConsumer consumer = session.createConsumer(queue);
        send(session, queue, "a");
        assertNull(consumer.receive(50));
        connection.start();
        expect(consumer, "a");
        Future<Message> blocked = ForkJoinPool.commonPool().submit(() -> {
            try {
                return consumer.receive();
            } catch (IllegalStateException closedFirst) {
                return null;
            }
        });
        connection.close();
        connection.close();
        assertNull(blocked.get(WAIT_MS, TimeUnit.MILLISECONDS));
        assertThrows(IllegalStateException.class, session::createMessage);
        expectOnly(queue);
    }

    /** LIFE-3, LIFE-6 */
    @Test
    public void aListenerMayCloseItsConsumerButNotItsConnection() throws Exception {
        send(queue, "a", "b");
        Connection connection = connect();
        MessageConsumer consumer = connection.createSession(AUTO).createConsumer(queue);
        BlockingQueue<Exception> refusals = new LinkedBlockingQueue<>();
        consumer.setMessageListener(message -> {
            try {
                consumer.close();
                connection.close();
            } catch (JMSException error) {
                refusals.add(error);
            }
        });
        assertEquals(IllegalStateException.class, next(refusals).getClass());
        try (MessageConsumer other = plain().createConsumer(queue)) {
            assertEquals(1, deliveryCount(expect(other, "b")));
        }
        connection.close();
        expectOnly(queue);
    }

    /** LIFE-11 */
    @Test
    public void aQueueSessionHasNoTopics() throws Exception {
        try (QueueConnection connection = factory(URL).createQueueConnection()) {
            QueueSession session = connection.createQueueSession(false, AUTO);
            assertThrows(IllegalStateException.class, session::createTemporaryTopic);
            session.createSender(queue).send(session.createTextMessage("a"));
        }
        expectOnly(queue, "a");
    }

    /** LIFE-1 */
    @Test
    public void aWrongPassword() {
        assertThrows(JMSSecurityException.class, () -> factory(URL).createConnection(name, "wrong").start());
        assertThrows(JMSSecurityRuntimeException.class, () -> factory(URL).createContext(name, "wrong").start());
    }

    @Test
    public void smallFramesAndAShortIdleTimeOut() throws Exception {
        Session session = connectTo(URL + "?amqp.maxFrameSize=1024&amqp.idleTimeout=3000").createSession(AUTO);
        MessageConsumer consumer = session.createConsumer(queue);
        MessageProducer producer = session.createProducer(queue);
        producer.setDeliveryDelay(4000);
        producer.send(session.createTextMessage("é".repeat(20_000)));
        expect(consumer, "é".repeat(20_000));
    }

    @Test
    public void presettledSendsAndDeliveries() throws Exception {
        Session session = session(AUTO, "presettlePolicy.presettleAll=true");
        send(session, queue, numbers(5));
        expect(session.createConsumer(queue), numbers(5));
        session.close();
        expectOnly(queue);
    }
}
