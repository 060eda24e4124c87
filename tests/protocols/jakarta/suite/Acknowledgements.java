package suite;

import static org.junit.Assert.*;

import jakarta.jms.*;
import jakarta.jms.IllegalStateException;
import jakarta.jms.Queue;
import java.util.*;
import java.util.concurrent.*;
import org.junit.Test;

public class Acknowledgements extends Fixture {
    /** ACK-1, ACK-3, ACK-6 */
    @Test
    public void unusedPrefetchComesBackUncounted() throws Exception {
        send(queue, numbers(5));
        int next = 0;
        for (int mode : new int[] {AUTO, Session.DUPS_OK_ACKNOWLEDGE}) {
            Session session = session(mode);
            try (MessageConsumer consumer = session.createConsumer(queue)) {
                assertEquals(1, deliveryCount(expect(consumer, "" + next++)));
            }
            assertEquals(1, deliveryCount(expect(session.createConsumer(queue), "" + next++)));
            session.close();
        }
        expectOnly(queue, "4");
    }

    /** ACK-2, ACK-4, ACK-7, QUEUE-8, LIFE-4 */
    @Test
    public void clientAcknowledgeCoversAllThatTheSessionHasHad() throws Exception {
        send(queue, numbers(5));
        Connection connection = connect();
        MessageConsumer consumer = connection.createSession(CLIENT).createConsumer(queue);
        Message first = expect(consumer, "0");
        expect(consumer, "1");
        first.acknowledge();
        Message unacknowledged = expect(consumer, "2");
        connection.close();
        assertThrows(IllegalStateException.class, unacknowledged::acknowledge);
        consumer = plain().createConsumer(queue);
        Message again = expect(consumer, "2");
        assertTrue(again.getJMSRedelivered());
        assertEquals(2, deliveryCount(again));
        assertFalse(expect(consumer, "3").getJMSRedelivered());
    }

    /** ACK-5 */
    @Test
    public void recover() throws Exception {
        send(queue, "a", "b");
        Session session = session(CLIENT);
        MessageConsumer consumer = session.createConsumer(queue);
        expect(consumer, "a", "b");
        session.recover();
        Message again = expect(consumer, "a", "b");
        assertEquals(2, deliveryCount(again));
        again.acknowledge();
        session.close();
        expectOnly(queue);
        assertThrows(IllegalStateException.class, session(TRANSACTED)::recover);
    }

    /** ACK-9 */
    @Test
    public void aClosedConsumersMessagesStayWithItsSession() throws Exception {
        send(queue, "had", "prefetched");
        Session session = session(CLIENT);
        MessageConsumer consumer = session.createConsumer(queue);
        Message had = expect(consumer, "had");
        consumer.close();
        try (MessageConsumer other = plain().createConsumer(queue)) {
            assertEquals(1, deliveryCount(expect(other, "prefetched")));
        }
        had.acknowledge();
        session.close();
        expectOnly(queue);
    }

    /** ACK-11 */
    @Test
    public void individualAcknowledge() throws Exception {
        send(queue, "a", "b");
        Session session = session(INDIVIDUAL);
        MessageConsumer consumer = session.createConsumer(queue);
        expect(consumer, "a", "b").acknowledge();
        session.recover();
        consumer.close();
        try (MessageConsumer other = plain().createConsumer(queue)) {
            assertTrue(expect(other, "a").getJMSRedelivered());
        }
        expectOnly(queue);
    }

    /** TX-1, TX-2, TX-4, TX-6 */
    @Test
    public void aCommitTakesAndGivesTogether() throws Exception {
        Queue out = plain().createQueue(name + ".out");
        send(queue, "in");
        Session session = session(TRANSACTED);
        expect(session.createConsumer(queue), "in");
        send(session, out, "1", "2");
        send(out, "0");
        assertEquals(List.of("0"), browse(out, null));
        session.commit();
        session.close();
        expectOnly(out, "0", "1", "2");
        expectOnly(queue);
        assertThrows(IllegalStateException.class, plain()::commit);
    }

    /** TX-3, QUEUE-8 */
    @Test
    public void aRollbackRedeliversInOrder() throws Exception {
        send(queue, numbers(4));
        Session session = session(TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue);
        expect(consumer, "0", "1");
        send(session, queue, "discarded");
        session.rollback();
        assertEquals(2, deliveryCount(expect(consumer, "0", "1")));
        assertEquals(1, deliveryCount(expect(consumer, "2")));
        session.commit();
        expect(consumer, "3");
        send(session, queue, "discarded too");
        session.close();
        try (MessageConsumer other = plain().createConsumer(queue)) {
            assertEquals(2, deliveryCount(expect(other, "3")));
        }
        expectOnly(queue);
    }

    /** EXT-10, TX-5 */
    @Test
    public void aDuplicateRollsItsTransactionBack() throws Exception {
        sendWith(queue, "first", "_AMQ_DUPL_ID", name);
        Session session = session(TRANSACTED);
        Message again = session.createTextMessage("again");
        again.setStringProperty("_AMQ_DUPL_ID", name);
        session.createProducer(queue).send(again);
        send(session, queue, "beside it");
        assertThrows(TransactionRolledBackException.class, session::commit);
        send(session, queue, "next");
        session.commit();
        expectOnly(queue, "first", "next");
    }

    /** ACK-9 */
    @Test
    public void aTransactionOutlivesItsConsumer() throws Exception {
        send(queue, "a", "b");
        Session session = session(TRANSACTED);
        for (boolean commits : new boolean[] {false, true}) {
            try (MessageConsumer consumer = session.createConsumer(queue)) {
                expect(consumer, "a");
            }
            if (commits) session.commit();
            else session.rollback();
        }
        session.close();
        expectOnly(queue, "b");
    }
}
