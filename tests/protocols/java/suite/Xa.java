package suite;

import static javax.transaction.xa.XAResource.*;
import static org.junit.Assert.*;

import java.util.Arrays;
import javax.jms.*;
import javax.transaction.xa.*;
import org.apache.activemq.command.XATransactionId;
import org.junit.Test;

public class Xa extends Fixture {
    static Xid xid(String globalId) {
        XATransactionId xid = new XATransactionId();
        xid.setFormatId(7);
        xid.setGlobalTransactionId(globalId.getBytes());
        xid.setBranchQualifier(new byte[] {0, -1});
        return xid;
    }

    /** In a branch, takes "in" from the queue and sends "out" to it. */
    static XAResource work(XASession session, Queue queue, Xid xid) throws Exception {
        XAResource resource = session.getXAResource();
        resource.start(xid, TMNOFLAGS);
        MessageConsumer consumer = session.createConsumer(queue);
        expect(consumer, "in");
        send(session, queue, "out");
        resource.end(xid, TMSUCCESS);
        consumer.close();
        return resource;
    }

    private final Xid xid = xid(name);

    private XAResource work() throws Exception {
        send(queue, "in");
        return work(xaSession(), queue, xid);
    }

    /** XA-4, XA-5, XA-8 */
    @Test
    public void twoPhaseCommitFromAnotherConnection() throws Exception {
        XAResource resource = work();
        assertEquals(XA_OK, resource.prepare(xid));
        XAResource other = xaSession().getXAResource();
        assertTrue(other.isSameRM(resource));
        assertTrue(Arrays.asList(other.recover(TMSTARTRSCAN)).contains(xid));
        other.commit(xid, false);
        assertFalse(Arrays.asList(other.recover(TMSTARTRSCAN)).contains(xid));
        closeConnections();
        expect(session(AUTO).createConsumer(queue), "out");
    }

    /** XA-5 */
    @Test
    public void onePhaseCommit() throws Exception {
        work().commit(xid, true);
        expectOnly(queue, "out");
    }

    @Test
    public void rollbackBeforePrepare() throws Exception {
        work().rollback(xid);
        assertTrue(expect(plain().createConsumer(queue), "in").getJMSRedelivered());
    }

    /** The client replays a rolled-back message by itself, so the broker must not send it too. */
    private void rollBackUnderALiveConsumer(boolean prepared) throws Exception {
        send(queue, "a", "b");
        XASession session = xaSession();
        XAResource resource = session.getXAResource();
        MessageConsumer consumer = session.createConsumer(queue);
        resource.start(xid, TMNOFLAGS);
        expect(consumer, "a");
        resource.end(xid, TMSUCCESS);
        if (prepared) {
            resource.prepare(xid);
        }
        resource.rollback(xid);

        Xid again = xid(name + "2");
        send(queue, "c");
        resource.start(again, TMNOFLAGS);
        assertEquals(2, deliveryCount(expect(consumer, "a")));
        expect(consumer, "b", "c");
        resource.end(again, TMSUCCESS);
        resource.commit(again, true);
        session.close();
        expectOnly(queue);
    }

    @Test
    public void rollbackUnderALiveConsumer() throws Exception {
        rollBackUnderALiveConsumer(false);
    }

    @Test
    public void rollbackOfPreparedWorkUnderALiveConsumer() throws Exception {
        rollBackUnderALiveConsumer(true);
    }

    /** XA-2, XA-3 */
    @Test
    public void suspendResumeAndJoin() throws Exception {
        XASession session = xaSession();
        XAResource resource = session.getXAResource();
        resource.start(xid, TMNOFLAGS);
        send(session, queue, "a");
        resource.end(xid, TMSUSPEND);
        resource.start(xid, TMRESUME);
        send(session, queue, "b");
        resource.end(xid, TMSUCCESS);
        XASession joiner = xaSession();
        joiner.getXAResource().start(xid, TMJOIN);
        send(joiner, queue, "c");
        joiner.getXAResource().end(xid, TMSUCCESS);
        resource.prepare(xid);
        resource.commit(xid, false);
        expectOnly(queue, "a", "b", "c");
    }

    /** XA-4, XA-6 */
    @Test
    public void readOnlyAndUnknownBranches() throws Exception {
        XAResource resource = xaSession().getXAResource();
        resource.start(xid, TMNOFLAGS);
        resource.end(xid, TMSUCCESS);
        assertEquals(XA_RDONLY, resource.prepare(xid));
        XAException unknown = assertThrows(XAException.class, () -> resource.commit(xid("?"), false));
        assertEquals(XAException.XAER_NOTA, unknown.errorCode);
    }
}
