package suite;

import static org.junit.Assert.*;

import java.util.*;
import java.util.concurrent.*;
import javax.jms.*;
import javax.jms.Queue;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQMessage;
import org.junit.Test;

public class Queues extends Fixture {
    /** QUEUE-2, SEL-1, SEL-4 */
    @Test
    public void selectors() throws Exception {
        sendWith(queue, "red", "size", 1);
        sendWith(queue, "blue", "size", 9L);
        sendWith(queue, "grouped", "JMSXGroupID", "g");
        expect(plain().createConsumer(queue, "size > 5 AND JMSPriority = 4"), "blue");
        expect(plain().createConsumer(queue, "JMSXGroupID = 'g'"), "grouped");
        expect(plain().createConsumer(queue), "red");
        assertThrows(InvalidSelectorException.class, () -> plain().createConsumer(queue, "a = "));
    }

    /** SEL-23 */
    @Test
    public void activeMqsOwnSelectors() throws Exception {
        sendWith(queue, "again", "n", "12");
        sendWith(queue, "new", "n", "3");
        Session session = session(CLIENT, "prefetchPolicy.all=0");
        expect(session.createConsumer(queue), "again");
        session.close();
        for (String selector : List.of("JMSRedelivered = TRUE", "JMSXDeliveryCount > 1", "REGEX('^1', n)", "convert_string_expressions:n > 5")) {
            assertEquals(selector, List.of("again"), browse(queue, selector));
        }
        expect(plain().createConsumer(queue, "JMSExpiration = 0 AND JMSXDeliveryCount = 1 AND JMSDestination = '" + queue + "'"), "new");
        expect(plain().createConsumer(queue, "JMSRedelivered"), "again");
    }

    /** EXT-15 */
    @Test
    public void aWildcardOverVirtualTopics() throws Exception {
        Queue own = plain().createQueue("Consumer.A.VirtualTopic." + name + ".>");
        Topic made = plain().createTopic("VirtualTopic." + name + ".made");
        plain().createConsumer(own).close();
        send(made, "kept");
        Message copy = expect(plain().createConsumer(own), "kept");
        assertEquals(own, copy.getJMSDestination());
        assertEquals(made, ((ActiveMQMessage) copy).getOriginalDestination());
    }

    @Test
    public void olderWireVersions() throws Exception {
        for (int version : new int[] {10, 11}) {
            Connection old = started(new ActiveMQConnectionFactory(USER, PASSWORD, URL + "?wireFormat.version=" + version).createConnection());
            assertEquals(version, ((ActiveMQConnection) old).getProtocolVersion());
            Session session = old.createSession(true, TRANSACTED);
            send(session, session.createTemporaryQueue(), "a");
            send(session, queue, "v" + version);
            session.commit();
            expect(session.createConsumer(queue), "v" + version);
            session.commit();
            old.close();
        }
    }

    @Test
    public void aConnectionMayWaitLongForItsFirstUse() throws Exception {
        Connection waiting = new ActiveMQConnectionFactory(USER, PASSWORD, URL + "?wireFormat.maxInactivityDuration=3000").createConnection();
        sendWith(queue, "late", "AMQ_SCHEDULED_DELAY", 11_000);
        expect(plain().createConsumer(queue), "late");
        send(started(waiting).createSession(false, AUTO), queue, "used");
    }

    /** BROWSE-1 */
    @Test
    public void browsing() throws Exception {
        Session batch = session(TRANSACTED);
        send(batch, queue, numbers(350));
        batch.commit();
        sendWith(queue, "marked", "mark", true);
        assertEquals(351, browse(queue, null).size());
        assertEquals(List.of("marked"), browse(queue, "mark"));
        assertEquals(List.of(), browse(queue, "mark = FALSE"));
        for (String prefetch : List.of("0", "3")) {
            Enumeration<?> all =
                    session(AUTO, "prefetchPolicy.all=" + prefetch).createBrowser(queue).getEnumeration();
            for (String text : numbers(10)) {
                assertTrue(all.hasMoreElements());
                assertEquals(text, text((Message) all.nextElement()));
            }
        }
        assertFalse(expect(plain().createConsumer(queue), numbers(350)).getJMSRedelivered());
    }

    /** EXT-13, QUEUE-9 */
    @Test
    public void prefetchZeroPulls() throws Exception {
        MessageConsumer consumer = session(AUTO, "prefetchPolicy.all=0").createConsumer(queue);
        assertNull(consumer.receiveNoWait());
        assertNull(consumer.receive(50));
        send(queue, "a", "b", "c");
        expect(consumer, "a");
        expect(session(AUTO, "prefetchPolicy.all=0").createConsumer(queue), "b");
        assertEquals("c", text(consumer.receiveNoWait()));
        FutureTask<Message> waiting = new FutureTask<>(consumer::receive);
        new Thread(waiting).start();
        send(queue, "d");
        assertEquals("d", text(waiting.get()));
    }

    /** EXT-13 */
    @Test
    public void prefetchLeavesTheRestToOthers() throws Exception {
        session(AUTO, "prefetchPolicy.all=2").createConsumer(queue);
        send(queue, "a", "b", "c");
        expect(session(AUTO, "prefetchPolicy.all=0").createConsumer(queue), "c");
    }

    /** EXT-2 */
    @Test
    public void groupsStickToOneConsumer() throws Exception {
        BlockingQueue<List<Object>> seen = new LinkedBlockingQueue<>();
        for (int consumer : List.of(0, 1)) {
            session(AUTO).createConsumer(queue).setMessageListener(message ->
                    seen.add(List.of(((org.apache.activemq.command.Message) message).getGroupID(), consumer)));
        }
        Set<List<Object>> pairs = new HashSet<>();
        for (int n = 0; n < 15; n++) {
            sendWith(queue, "" + n, "JMSXGroupID", "g" + n % 3);
            pairs.add(next(seen));
        }
        assertEquals(3, pairs.size());
    }

    /** EXT-1 */
    @Test
    public void exclusiveConsumer() throws Exception {
        Queue exclusive = plain().createQueue(queue.getQueueName() + "?consumer.exclusive=true");
        Connection first = connect();
        MessageConsumer active = first.createSession(false, AUTO).createConsumer(exclusive);
        MessageConsumer standby = session(AUTO).createConsumer(exclusive);
        send(queue, "a", "b", "c", "d");
        expect(active, "a", "b", "c");
        first.close();
        expect(standby, "d");
    }

    /** QUEUE-7 */
    @Test
    public void scheduledDelay() throws Exception {
        MessageConsumer consumer = session(AUTO).createConsumer(queue);
        long start = System.currentTimeMillis();
        sendWith(queue, "later", "AMQ_SCHEDULED_DELAY", 1000L);
        assertFalse(expect(consumer, "later").propertyExists("AMQ_SCHEDULED_DELAY"));
        // ActiveMQ rounds the time down to half a second.
        assertTrue(System.currentTimeMillis() - start >= 500);
    }

    /** QUEUE-6 */
    @Test
    public void expiredMessagesAreNotDelivered() throws Throwable {
        MessageConsumer consumer = session(AUTO, "prefetchPolicy.all=1").createConsumer(queue);
        Message message = plain().createTextMessage("stale");
        plain().createProducer(queue).send(message, DeliveryMode.PERSISTENT, 4, 200);
        send(queue, "fresh");
        eventually(() -> assertTrue(System.currentTimeMillis() > message.getJMSExpiration()));
        expect(consumer, "fresh");
    }

    /** EXT-14 */
    @Test
    public void composites() throws Exception {
        Queue other = plain().createQueue(name + ".other");
        MessageConsumer subscriber = plain().createConsumer(topic);
        String both = queue.getQueueName() + "," + other.getQueueName();
        send(plain().createQueue(both + ",topic://" + topic.getTopicName()), "all");
        expect(subscriber, "all");
        expectOnly(queue, "all");
        expectOnly(other, "all");

        Connection connection = connect();
        Session session = connection.createSession(false, CLIENT);
        MessageConsumer consumer = session.createConsumer(session.createQueue(both));
        send(queue, "a");
        expect(consumer, "a");
        send(other, "b");
        expect(consumer, "b").acknowledge();
        connection.close();
        expectOnly(queue);
        expectOnly(other);
    }

    @Test
    public void producerWindow() throws Exception {
        Session session = session(AUTO, "useAsyncSend=true", "producerWindowSize=3000");
        send(session, queue, numbers(50));
        expect(plain().createConsumer(queue), numbers(50));
    }

    @Test
    public void closingWaitsForAsynchronousSends() throws Exception {
        Connection connection = connect("useAsyncSend=true");
        send(connection.createSession(false, AUTO), queue, numbers(200));
        connection.close();
        expectOnly(queue, numbers(200));
    }

    /** Either side drops a peer that is silent for the agreed time. */
    @Test
    public void keepAlives() throws Exception {
        Connection connection = connectTo(URL, "clientID=" + name
                + "&wireFormat.maxInactivityDuration=1500&wireFormat.maxInactivityDurationInitalDelay=2000");
        MessageConsumer consumer = connection.createSession(false, AUTO).createConsumer(queue);
        assertNull(consumer.receive(5500));
        assertFalse(((ActiveMQConnection) connection).isTransportFailed());
        send(queue, "a");
        expect(consumer, "a");
    }

    /** EXT-4 */
    @Test
    public void wildcardConsumer() throws Exception {
        send(queue, "a");
        assertEquals(queue, expect(plain().createConsumer(plain().createQueue(name + ".*")), "a").getJMSDestination());
    }

    /** A resource adapter's pool does this to lend one socket to one user after another. */
    @Test
    public void loggingInAgainOnOneSocket() throws Exception {
        ActiveMQConnection connection = (ActiveMQConnection) connect();
        send(connection.createSession(false, AUTO), queue, "a");
        connection.doCleanup(true);
        connection.changeUserInfo(USER, PASSWORD);
        connection.start();
        expect(connection.createSession(false, AUTO).createConsumer(queue), "a");
    }
}
