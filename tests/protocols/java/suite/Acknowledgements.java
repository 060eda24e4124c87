package suite;

import static org.junit.Assert.*;

import java.util.*;
import java.util.concurrent.*;
import javax.jms.*;
import javax.jms.Queue;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQSession;
import org.junit.Test;

public class Acknowledgements extends Fixture {
    private void consumeAllButTheLast(int mode, String... options) throws Exception {
        send(queue, numbers(25));
        send(queue, "last");
        Connection connection = connect(options);
        MessageConsumer consumer = connection.createSession(false, mode).createConsumer(queue);
        expect(consumer, numbers(25)).acknowledge();
        consumer.close();
        connection.close();
        // ACK-6: what was only prefetched is not counted.
        Message left = expect(plain().createConsumer(queue), "last");
        assertFalse(left.getJMSRedelivered());
    }

    /** ACK-1, QUEUE-3 */
    @Test
    public void auto() throws Exception {
        consumeAllButTheLast(AUTO, "prefetchPolicy.all=4");
    }

    @Test
    public void optimized() throws Exception {
        consumeAllButTheLast(AUTO, "prefetchPolicy.all=10", "optimizeAcknowledge=true");
    }

    /** ACK-3 */
    @Test
    public void dupsOk() throws Exception {
        consumeAllButTheLast(Session.DUPS_OK_ACKNOWLEDGE, "prefetchPolicy.all=10");
    }

    /** ACK-2: far more than the prefetch may be unacknowledged. */
    @Test
    public void client() throws Exception {
        consumeAllButTheLast(CLIENT, "prefetchPolicy.all=4");
    }

    /** ACK-11, ACK-7 */
    @Test
    public void individual() throws Exception {
        send(queue, "a", "b", "c");
        Connection connection = connect();
        Session session = connection.createSession(false, ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE);
        MessageConsumer consumer = session.createConsumer(queue);
        Message b = expect(consumer, "a", "b");
        expect(consumer, "c");
        b.acknowledge();
        connection.close();
        expectOnly(queue, "a", "c");
    }

    /** ACK-6, ACK-7, QUEUE-8 */
    @Test
    public void closingCountsOnlyWhatWasSeen() throws Exception {
        send(queue, "seen", "prefetched");
        Session session = session(CLIENT);
        expect(session.createConsumer(queue), "seen");
        session.close();
        MessageConsumer consumer = session(AUTO).createConsumer(queue);
        assertEquals(2, deliveryCount(expect(consumer, "seen")));
        assertEquals(1, deliveryCount(expect(consumer, "prefetched")));
    }

    /** ACK-7, ACK-13 */
    @Test
    public void aLostSocketReturnsMessagesFlagged() throws Exception {
        send(queue, "a");
        ActiveMQConnection connection = (ActiveMQConnection) connect();
        expect(connection.createSession(false, CLIENT).createConsumer(queue), "a");
        connection.getTransport().narrow(java.net.Socket.class).close();
        assertTrue(expect(plain().createConsumer(queue), "a").getJMSRedelivered());
    }

    /** ACK-5 */
    @Test
    public void recover() throws Exception {
        send(queue, "a", "b");
        Connection connection = connect();
        Session session = connection.createSession(false, CLIENT);
        MessageConsumer consumer = session.createConsumer(queue);
        expect(consumer, "a", "b");
        session.recover();
        Message again = expect(consumer, "a", "b");
        assertEquals(2, deliveryCount(again));
        again.acknowledge();
        connection.close();
        expectOnly(queue);
    }

    /** ACK-8 */
    @Test
    public void aListenerThatThrowsGetsTheMessageAgain() throws Exception {
        BlockingQueue<Integer> counts = new LinkedBlockingQueue<>();
        session(AUTO).createConsumer(queue).setMessageListener(message -> {
            int count = ((org.apache.activemq.command.Message) message).getRedeliveryCounter() + 1;
            counts.add(count);
            if (count < 3) {
                throw new IllegalArgumentException("not yet");
            }
        });
        send(queue, "a");
        assertEquals(List.of(1, 2, 3), List.of(next(counts), next(counts), next(counts)));
    }

    /** TX-2, TX-3 */
    @Test
    public void commitAndRollback() throws Exception {
        Queue out = plain().createQueue(name + ".out");
        send(queue, numbers(30));
        Connection connection = connect("prefetchPolicy.all=4");
        Session session = connection.createSession(true, TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue);
        expect(consumer, numbers(30));
        send(session, out, "undone");
        session.rollback();
        assertEquals(2, deliveryCount(expect(consumer, numbers(30))));
        send(session, out, "x", "y");
        expectOnly(out);
        session.commit();
        connection.close();
        expectOnly(out, "x", "y");
        expectOnly(queue);
    }

    @Test
    public void transactedIndividualAcknowledgement() throws Exception {
        send(queue, numbers(10));
        Connection connection = connect("prefetchPolicy.all=2", "transactedIndividualAck=true");
        Session session = connection.createSession(true, TRANSACTED);
        expect(session.createConsumer(queue), numbers(10));
        session.commit();
        connection.close();
        expectOnly(queue);
    }

    /** TX-3 */
    @Test
    public void closingRollsBack() throws Exception {
        send(queue, "a");
        Connection connection = connect();
        Session session = connection.createSession(true, TRANSACTED);
        expect(session.createConsumer(queue), "a");
        send(session, queue, "undone");
        connection.close();
        expectOnly(queue, "a");
    }

    /** ACK-9 */
    @Test
    public void commitAfterTheConsumerCloses() throws Exception {
        send(queue, "a", "b");
        Connection connection = connect();
        Session session = connection.createSession(true, TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue);
        expect(consumer, "a");
        consumer.close();
        session.commit();
        connection.close();
        expectOnly(queue, "b");
    }

    @Test
    public void synchronousAcknowledgements() throws Exception {
        consumeAllButTheLast(AUTO, "sendAcksAsync=false", "alwaysSyncSend=true");
    }

    /** The redelivered message is acknowledged after later ones. */
    @Test
    public void nonBlockingRedelivery() throws Exception {
        send(queue, "a");
        Connection connection = connect("nonBlockingRedelivery=true");
        Session session = connection.createSession(true, TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue);
        send(queue, "b");
        expect(consumer, "a");
        session.rollback();
        Set<String> texts = new HashSet<>();
        for (int n = 0; n < 2; n++) {
            texts.add(text(next(consumer)));
            session.commit();
        }
        assertEquals(Set.of("a", "b"), texts);
        connection.close();
        expectOnly(queue);
    }
}
