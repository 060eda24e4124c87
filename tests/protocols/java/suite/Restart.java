package suite;

import static javax.transaction.xa.XAResource.*;
import static org.junit.Assert.*;

import java.util.*;
import java.util.concurrent.*;
import javax.jms.*;
import javax.jms.Queue;
import javax.transaction.xa.*;
import org.apache.activemq.ActiveMQSession;
import org.junit.Test;

/** Prints RESTART, and expects a line on standard input once the broker was killed and is back. */
public class Restart extends Fixture {
    private static final int COUNT = 400;

    /** QUEUE-5, TOPIC-3, TX-2, EXT-23, XA-7, XA-8 */
    @Test
    public void failoverAndPreparedBranches() throws Throwable {
        Map<String, Queue> branches = new HashMap<>();
        for (String outcome : List.of("commit", "rollback")) {
            Queue own = plain().createQueue(name + "." + outcome);
            send(own, "in");
            Xid xid = Xa.xid(name + outcome);
            assertEquals(XA_OK, Xa.work(xaSession(), own, xid).prepare(xid));
            branches.put(outcome, own);
        }

        String failover = "failover:(" + URL + ")";
        String quickly = "&maxReconnectDelay=100";
        Connection receiver = connectTo(failover, "clientID=" + name + quickly);
        List<String> seen = new CopyOnWriteArrayList<>();
        receiver.createSession(false, AUTO).createConsumer(queue).setMessageListener(
                message -> seen.add(message.toString().replaceAll(".*text = (\\d+).*", "$1")));
        Session session = receiver.createSession(false, AUTO);
        MessageConsumer durable = session.createDurableSubscriber(topic, "s");
        TemporaryQueue temporary = session.createTemporaryQueue();
        MessageConsumer replies = session.createConsumer(temporary);

        Queue slow = plain().createQueue(name + ".slow");
        send(slow, "finished late", "never finished");
        Session individual = receiver.createSession(false, ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE);
        MessageConsumer worker = individual.createConsumer(slow);
        Message finishedLate = expect(worker, "finished late");
        expect(worker, "never finished");

        // The message that another consumer holds will come back ahead of the one in this batch.
        Queue contested = plain().createQueue(name + ".contested");
        send(contested, "another's");
        Queue oneByOne = plain().createQueue(contested.getQueueName() + "?consumer.prefetchSize=0");
        expect(session(TRANSACTED).createConsumer(oneByOne), "another's");
        Session batch = connectTo(failover, "clientID=b" + name + quickly).createSession(true, TRANSACTED);
        MessageConsumer batcher = batch.createConsumer(contested);
        send(contested, "own");
        expect(batcher, "own");

        // The client will replay both branches, with their sends and without their receipts.
        Map<String, XAResource> replayed = new HashMap<>();
        for (String state : List.of("idle", "prepared")) {
            Queue own = plain().createQueue(name + "." + state);
            send(own, "in");
            replayed.put(state, Xa.work(xaSession(failover), own, Xa.xid(name + state)));
        }
        assertEquals(XA_OK, replayed.get("prepared").prepare(Xa.xid(name + "prepared")));

        Connection sender = connectTo(failover, "clientID=s" + name + quickly);
        Session open = sender.createSession(true, TRANSACTED);
        open.createProducer(topic).send(open.createTextMessage("replayed"));
        Session stream = sender.createSession(false, AUTO);
        MessageProducer producer = stream.createProducer(queue);
        List<String> sent = new ArrayList<>();
        for (int afterwards = 0; afterwards < COUNT; afterwards += Math.min(System.in.available(), 1)) {
            if (sent.size() == COUNT) {
                System.out.println("RESTART");
            }
            producer.send(stream.createTextMessage("" + sent.size()));
            sent.add("" + sent.size());
        }
        eventually(() -> assertTrue(seen.contains(sent.get(sent.size() - 1))));
        eventually(() -> assertEquals(sent.size(), seen.size()));
        assertEquals(new HashSet<>(sent), new HashSet<>(seen));
        open.commit();
        expect(durable, "replayed");
        eventually(() -> send(stream, temporary, "back"));
        expect(replies, "back");

        send(stream, slow, "behind the repeats");
        expect(worker, "behind the repeats").acknowledge();
        finishedLate.acknowledge();
        individual.close();
        assertTrue(expect(stream.createConsumer(slow), "never finished").getJMSRedelivered());

        send(stream, contested, "later");
        expect(batcher, "another's", "later");
        assertThrows(TransactionRolledBackException.class, batch::commit);
        expect(batcher, "own", "another's", "later");
        batch.commit();
        batch.close();
        send(stream, contested, "end");
        expect(stream.createConsumer(contested), "end");

        XAException refusal =
                assertThrows(XAException.class, () -> replayed.get("idle").prepare(Xa.xid(name + "idle")));
        assertEquals(XAException.XA_RBROLLBACK, refusal.errorCode);
        replayed.get("prepared").commit(Xa.xid(name + "prepared"), false);
        for (Map.Entry<String, String> left : Map.of("idle", "in", "prepared", "out").entrySet()) {
            Queue own = stream.createQueue(name + "." + left.getKey());
            send(stream, own, "end");
            expect(stream.createConsumer(own), left.getValue(), "end");
        }

        XAResource resource = xaSession().getXAResource();
        Set<Xid> inDoubt = Set.of(resource.recover(TMSTARTRSCAN));
        assertEquals(Set.of(Xa.xid(name + "commit"), Xa.xid(name + "rollback")), inDoubt);
        Session fresh = session(AUTO);
        Map<String, MessageConsumer> consumers = new HashMap<>();
        for (String outcome : branches.keySet()) {
            consumers.put(outcome, fresh.createConsumer(branches.get(outcome)));
            send(fresh, branches.get(outcome), "all else is hidden");
            expect(consumers.get(outcome), "all else is hidden");
        }
        resource.commit(Xa.xid(name + "commit"), false);
        resource.rollback(Xa.xid(name + "rollback"));
        expect(consumers.get("commit"), "out");
        expect(consumers.get("rollback"), "in");
        for (String outcome : branches.keySet()) {
            send(fresh, branches.get(outcome), "end");
            expect(consumers.get(outcome), "end");
        }
        assertEquals(0, resource.recover(TMSTARTRSCAN).length);
    }
}
