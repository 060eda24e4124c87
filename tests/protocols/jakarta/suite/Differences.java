package suite;

import static org.junit.Assert.*;

import jakarta.jms.*;
import jakarta.jms.Queue;
import java.util.*;
import java.util.concurrent.*;
import org.junit.Test;

/** Where Waypost behaves otherwise than Artemis does by default. docs/amqp.md lists each. */
public class Differences extends Fixture {
    private Message deadLetter() throws JMSException {
        Message dead = plain().createConsumer(plain().createQueue("DLQ." + queue.getQueueName())).receive(WAIT_MS / 2);
        assertNotNull("no dead letter came", dead);
        return dead;
    }

    /** ACK-8 */
    @Test
    public void aListenerThatThrowsHasFailed() throws Exception {
        send(queue, "a");
        BlockingQueue<Message> heard = new LinkedBlockingQueue<>();
        session(AUTO).createConsumer(queue).setMessageListener(message -> {
            heard.add(message);
            throw new RuntimeException("expected");
        });
        assertEquals(List.of(1, 2), List.of(deliveryCount(next(heard)), deliveryCount(next(heard))));
    }

    /** EXT-8 */
    @Test
    public void theSecondRedeliveryWaitsAndKeepsItsPlace() throws Exception {
        send(queue, "a", "b");
        Session session = session(TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue);
        expect(consumer, "a");
        session.rollback();
        expect(consumer, "a");
        long before = System.currentTimeMillis();
        session.rollback();
        assertEquals(3, deliveryCount(expect(consumer, "a")));
        assertTrue(System.currentTimeMillis() - before >= 990);
    }

    /** ACK-12, EXT-6, EXT-7 */
    @Test
    public void eachQueueHasItsDeadLetterQueue() throws Exception {
        Message sent = plain().createTextMessage("a");
        sent.setIntProperty("n", 1);
        plain().createProducer(queue).send(sent, DeliveryMode.PERSISTENT, 4, 600_000);
        Message got = next(session(CLIENT).createConsumer(queue));
        got.setIntProperty("JMS_AMQP_ACK_TYPE", 2); // rejected
        got.acknowledge();
        Message dead = deadLetter();
        assertEquals(List.of(sent.getJMSMessageID(), "a", 1, 0L, "queue://" + queue.getQueueName()), List.of(dead.getJMSMessageID(),
                text(dead), dead.getIntProperty("n"), dead.getJMSExpiration(), dead.getStringProperty("JMS_WaypostOrigin")));
    }

    @Test
    public void theClientsRedeliveryLimitMakesADeadLetter() throws Exception {
        send(queue, "poison", "next");
        Session session = session(CLIENT, "redeliveryPolicy.maxRedeliveries=0");
        MessageConsumer consumer = session.createConsumer(queue);
        expect(consumer, "poison");
        session.recover();
        expect(consumer, "next");
        assertEquals("poison", text(deadLetter()));
    }

    /** EXT-9 */
    @Test
    public void whatExpiresInThePrefetchIsKept() throws Exception {
        MessageConsumer consumer = session(AUTO).createConsumer(queue);
        MessageProducer producer = plain().createProducer(queue);
        producer.send(plain().createTextMessage("expired"), DeliveryMode.PERSISTENT, 4, 300);
        Queue clock = plain().createQueue(name + ".clock");
        producer = plain().createProducer(clock);
        producer.setDeliveryDelay(400);
        producer.send(plain().createMessage());
        next(plain().createConsumer(clock));
        assertNull(consumer.receiveNoWait());
        Message kept = plain().createConsumer(plain().createQueue("EXPIRED." + queue.getQueueName())).receive(WAIT_MS / 2);
        assertEquals("expired", kept == null ? null : text(kept));
    }

    /** TOPIC-7 */
    @Test
    public void aDurableSubscriptionIsSharedOrNot() throws Exception {
        Session session = session(AUTO, "clientID=" + name);
        session.createDurableConsumer(topic, "s").close();
        assertThrows(JMSException.class, () -> session.createSharedDurableConsumer(topic, "s"));
    }

    /** TEMP-3 */
    @Test
    public void aTemporaryThatIsGoneTakesNoMessage() throws Exception {
        Connection owner = connect();
        Queue temporary = owner.createSession(AUTO).createTemporaryQueue();
        Queue byAddress = plain().createQueue(temporary.getQueueName());
        owner.close();
        assertThrows(InvalidDestinationException.class, () -> send(byAddress, "a"));
        assertThrows(InvalidDestinationException.class, () -> plain().createProducer(null).send(byAddress, plain().createMessage()));
    }

    /** SEL-4 */
    @Test
    public void aSelectorSeesAnIdAsTheClientSpellsIt() throws Exception {
        Session session = session(AUTO, "messageIDPolicy.messageIDType=UUID");
        Message sent = session.createTextMessage("a");
        session.createProducer(queue).send(sent);
        assertEquals(List.of("a"), browse(queue, "JMSMessageID = '" + sent.getJMSMessageID() + "'"));
    }

    /** TOPIC-9 */
    @Test
    public void aSubscriptionInUseCannotBeDeleted() throws Exception {
        session(AUTO).createSharedDurableConsumer(topic, name);
        assertThrows(JMSException.class, () -> plain().unsubscribe(name));
    }

    /** EXT-14 */
    @Test
    public void aCompositeReachesEachMember() throws Exception {
        MessageConsumer subscriber = plain().createConsumer(topic);
        send(plain().createQueue(queue.getQueueName() + ",topic://" + topic.getTopicName()), "a");
        assertNotNull(subscriber.receive(WAIT_MS / 4));
        expectOnly(queue, "a");
    }

    /** LIFE-7, LIFE-8, TX-5 */
    @Test
    public void aMessageOverTheLimitIsRefusedAndDoomsItsTransaction() throws Exception {
        Connection connection = connect();
        BlockingQueue<JMSException> heard = new LinkedBlockingQueue<>();
        connection.setExceptionListener(heard::add);
        Session session = connection.createSession(TRANSACTED);
        MessageProducer producer = session.createProducer(queue);
        producer.send(session.createTextMessage("beside it"));
        producer.send(session.createTextMessage("x".repeat(18 << 20)));
        assertThrows(TransactionRolledBackException.class, session::commit);
        assertTrue(next(heard).getMessage().contains("the limit is"));
        producer.send(session.createTextMessage("next"));
        session.commit();
        expectOnly(queue, "next");
    }
}
