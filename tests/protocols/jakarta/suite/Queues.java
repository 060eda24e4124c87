package suite;

import static org.junit.Assert.*;

import jakarta.jms.*;
import jakarta.jms.Queue;
import java.util.*;
import java.util.concurrent.*;
import org.junit.Test;

public class Queues extends Fixture {
    /** QUEUE-1, QUEUE-3, EXT-13 */
    @Test
    public void orderHoldsWithAnyPrefetch() throws Exception {
        for (int prefetch : new int[] {0, 1, 7, 1000}) {
            send(queue, numbers(30));
            try (MessageConsumer consumer = session(AUTO, "prefetchPolicy.all=" + prefetch).createConsumer(queue)) {
                expect(consumer, numbers(30));
            }
        }
        expectOnly(queue);
    }

    /** QUEUE-2 */
    @Test
    public void consumersShareAQueue() throws Exception {
        MessageConsumer one = session(AUTO, "prefetchPolicy.all=0").createConsumer(queue);
        MessageConsumer two = session(AUTO, "prefetchPolicy.all=0").createConsumer(queue);
        send(queue, "a", "b", "c");
        expect(one, "a");
        expect(two, "b");
        expect(one, "c");
    }

    /** QUEUE-4 */
    @Test
    public void higherPriorityGoesFirst() throws Exception {
        MessageProducer producer = plain().createProducer(queue);
        for (int priority : new int[] {1, 9, 4}) {
            producer.send(plain().createTextMessage("p" + priority), DeliveryMode.PERSISTENT, priority, 0);
        }
        expect(plain().createConsumer(queue), "p9", "p4", "p1");
    }

    /** QUEUE-6, QUEUE-7 */
    @Test
    public void delayAndExpiry() throws Exception {
        MessageProducer producer = plain().createProducer(queue);
        producer.send(plain().createTextMessage("expired"), DeliveryMode.PERSISTENT, 4, 1);
        producer.setDeliveryDelay(1500);
        Message delayed = plain().createTextMessage("delayed");
        producer.send(delayed);
        send(queue, "prompt");
        Message got = expect(plain().createConsumer(queue), "prompt", "delayed");
        assertEquals(delayed.getJMSTimestamp() + 1500, got.getJMSDeliveryTime());
        assertTrue(System.currentTimeMillis() >= got.getJMSDeliveryTime());
    }

    /** QUEUE-9 */
    @Test
    public void receivingWithAndWithoutAWait() throws Exception {
        for (int prefetch : new int[] {0, 1000}) {
            try (MessageConsumer consumer = session(AUTO, "prefetchPolicy.all=" + prefetch).createConsumer(queue)) {
                assertNull(consumer.receiveNoWait());
                assertNull(consumer.receive(20));
                send(queue, "ready", "awaited");
                assertEquals("ready", text(consumer.receiveNoWait()));
                assertEquals("awaited", text(consumer.receive()));
            }
        }
    }

    /** SEL-1, SEL-2, SEL-3, SEL-4, SEL-5, SEL-9, SEL-12, SEL-13, SEL-15, SEL-16, SEL-17, SEL-18 */
    @Test
    public void selectors() throws Exception {
        Message message = plain().createTextMessage("m");
        message.setJMSCorrelationID("c");
        message.setJMSType("t");
        message.setStringProperty("region", "it's_eu");
        message.setIntProperty("n", 5);
        message.setBooleanProperty("rush", true);
        plain().createProducer(queue).send(message);
        for (String selector : List.of("n * 2 BETWEEN 9 AND 10.5", "region LIKE 'it''s!_%' ESCAPE '!'", "rush AND missing IS NULL",
                "region NOT IN ('us')", "missing = 1 OR rush", "JMSCorrelationID = 'c' AND JMSType = 't' AND JMSPriority = 4",
                "JMSDeliveryMode = 'PERSISTENT' AND JMSTimestamp > 0", "")) {
            assertEquals(selector, List.of("m"), browse(queue, selector));
        }
        for (String selector : List.of("n = '5'", "NOT missing = 1", "N = 5", "region LIKE 'IT%'")) {
            assertEquals(selector, List.of(), browse(queue, selector));
        }
        assertThrows(InvalidSelectorException.class, () -> plain().createConsumer(queue, "n ="));
        sendWith(queue, "selected", "n", 6);
        expect(plain().createConsumer(queue, "n > 5"), "selected");
        expectOnly(queue, "m");
    }

    /** BROWSE-1, BROWSE-2 */
    @Test
    public void browsingTakesNothing() throws Exception {
        Session sending = session(TRANSACTED);
        send(sending, queue, numbers(1200));
        assertEquals(List.of(), browse(queue, null));
        sending.commit();
        assertEquals(List.of(numbers(1200)), browse(queue, null));
        QueueBrowser pulling = session(AUTO, "prefetchPolicy.all=0").createBrowser(queue);
        assertEquals("0", text((Message) pulling.getEnumeration().nextElement()));
        pulling.close();
        assertEquals(1, deliveryCount(expect(plain().createConsumer(queue), numbers(1200))));
    }

    /** EXT-2 */
    @Test
    public void aGroupStaysWithItsConsumer() throws Exception {
        MessageConsumer owner = session(AUTO).createConsumer(queue);
        sendWith(queue, "0", "JMSXGroupID", "g");
        expect(owner, "0");
        MessageConsumer other = session(AUTO).createConsumer(queue);
        for (String text : numbers(6)) {
            sendWith(queue, text, "JMSXGroupID", "g");
        }
        expect(owner, numbers(6));
        owner.close();
        sendWith(queue, "later", "JMSXGroupID", "g");
        expect(other, "later");
    }

    /** EXT-10 */
    @Test
    public void aDuplicateIdIsStoredOnce() throws Exception {
        sendWith(queue, "first", "_AMQ_DUPL_ID", name);
        sendWith(queue, "again", "_AMQ_DUPL_ID", name);
        expectOnly(queue, "first");
    }

    /** TEMP-1, TEMP-2, TEMP-3, MSG-17 */
    @Test
    public void temporaries() throws Exception {
        Connection owner = connect();
        Session asking = owner.createSession(AUTO), brief = owner.createSession(AUTO);
        TemporaryQueue replies = brief.createTemporaryQueue();
        TemporaryTopic news = brief.createTemporaryTopic();
        brief.close();
        MessageConsumer consumer = asking.createConsumer(replies), subscriber = asking.createConsumer(news);
        Message request = asking.createTextMessage("ping");
        request.setJMSReplyTo(replies);
        asking.createProducer(queue).send(request);
        Destination replyTo = next(plain().createConsumer(queue)).getJMSReplyTo();
        assertTrue(replyTo instanceof TemporaryQueue);
        send(replyTo, "pong");
        send(news, "news");
        expect(consumer, "pong");
        expect(subscriber, "news");
        assertThrows(InvalidDestinationException.class, () -> plain().createConsumer(replyTo));
        assertThrows(JMSException.class, replies::delete);
        consumer.close();
        replies.delete();
    }
}
