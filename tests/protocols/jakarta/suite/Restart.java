package suite;

import static org.junit.Assert.*;

import jakarta.jms.*;
import jakarta.jms.Queue;
import java.util.*;
import java.util.concurrent.*;
import org.junit.Test;

/** Prints RESTART, and goes on once its input says that the server has been killed and is back. */
public class Restart extends Fixture {
    /** QUEUE-5, TOPIC-3, ACK-7, TX-3, EXT-23 */
    @Test
    public void failoverLosesNothing() throws Throwable {
        String url = "failover:(" + URL + ")?failover.maxReconnectDelay=100";
        Queue stream = plain().createQueue(name + ".stream"), held = plain().createQueue(name + ".held");
        Session durable = connectTo(url, "clientID=" + name).createSession(AUTO);
        MessageConsumer subscriber = durable.createDurableConsumer(topic, "s");
        Session client = connectTo(url).createSession(CLIENT), transacted = connectTo(url).createSession(TRANSACTED);
        MessageConsumer holder = client.createConsumer(held);
        TemporaryQueue temporary = client.createTemporaryQueue();
        send(held, "unacknowledged");
        expect(holder, "unacknowledged");
        send(transacted, queue, "uncommitted");
        Queue batch = plain().createQueue(name + ".batch");
        Session batching = connectTo(url).createSession(TRANSACTED);
        MessageConsumer batcher = batching.createConsumer(batch);
        try (Session elsewhere = session(AUTO)) {
            send(elsewhere, batch, "a");
        }
        expect(batcher, "a");

        // This sender is always waiting for an answer, so that the kill makes it repeat a send.
        Session sending = connectTo(url).createSession(AUTO);
        MessageProducer producer = sending.createProducer(stream);
        CountDownLatch back = new CountDownLatch(1), begun = new CountDownLatch(20);
        Future<Integer> sent = Executors.newSingleThreadExecutor().submit(() -> {
            int count = 0;
            for (; back.getCount() > 0; begun.countDown()) {
                producer.send(sending.createTextMessage("" + count++));
            }
            return count;
        });
        begun.await();
        System.out.println("RESTART");
        System.in.read();
        back.countDown();

        Session after = connectTo(url).createSession(AUTO);
        String[] all = numbers(sent.get());
        send(after, stream, "end");
        MessageConsumer reader = after.createConsumer(stream);
        expect(reader, all);
        expect(reader, "end");
        assertTrue(expect(holder, "unacknowledged").getJMSRedelivered());
        send(after, topic, "news");
        expect(subscriber, "news");
        send(after, temporary, "reply");
        expect(client.createConsumer(temporary), "reply");
        assertThrows(TransactionRolledBackException.class, transacted::commit);
        send(transacted, queue, "committed");
        transacted.commit();
        expect(after.createConsumer(queue), "committed");

        // After a batch that spans a failover, the client releases its prefetch and keeps it too.
        send(after, batch, "b", "c", "d");
        expect(batcher, "a");
        eventually(() -> assertFalse(after.createBrowser(batch).getEnumeration().hasMoreElements()));
        batching.createTemporaryQueue(); // whose answer comes after the prefetch
        assertThrows(TransactionRolledBackException.class, batching::commit);
        send(after, batch, "end");
        List<String> unflagged = new ArrayList<>();
        for (Message message; !text(message = next(batcher)).equals("end"); batching.commit()) {
            if (!message.getJMSRedelivered()) unflagged.add(text(message));
        }
        assertEquals(List.of("b", "c", "d"), unflagged);
    }
}
