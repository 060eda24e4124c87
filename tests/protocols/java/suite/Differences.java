package suite;

import static org.junit.Assert.*;

import java.util.List;
import java.util.Map;
import java.util.concurrent.*;
import javax.jms.*;
import javax.transaction.xa.*;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.ActiveMQSession;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;

/** Each of these fails on ActiveMQ with its default settings, and is in docs/migration.md. */
public class Differences extends Fixture {
    private static void refused(String named, ThrowingRunnable call) {
        String reason = assertThrows(JMSException.class, call).getMessage();
        assertTrue(reason, reason.contains(named));
    }

    /** LIFE-1 */
    @Test
    public void aLoginIsNeeded() throws Exception {
        ConnectionFactory factory = new ActiveMQConnectionFactory(URL);
        assertThrows(JMSSecurityException.class, () -> factory.createConnection(name, "?").start());
    }

    /** MSG-7 */
    @Test
    public void theSenderIsNamed() throws Exception {
        sendWith(queue, "a", "JMSXUserID", "someone else");
        assertEquals(USER, next(plain().createConsumer(queue)).getStringProperty("JMSXUserID"));
    }

    @Test
    public void anEmojiSurvivesInAProperty() throws Exception {
        sendWith(queue, "a", "p", Messages.AWKWARD);
        assertEquals(Messages.AWKWARD, next(plain().createConsumer(queue)).getStringProperty("p"));
    }

    @Test
    public void anEmojiSurvivesAtEveryDepthOfAMap() throws Exception {
        String key = Messages.AWKWARD;
        // The client reads a long string by other code than a short one.
        for (String text : List.of(key, key.repeat(1500), key.repeat(5000))) {
            Map<String, Object> nested = Map.of(key, text, "list", List.of(text, Map.of(key, text)));
            MapMessage sent = plain().createMapMessage();
            sent.setString(key, text);
            sent.setObject("nested", nested);
            sent.setObjectProperty(key, List.of(key, Map.of(key, key)));
            plain().createProducer(queue).send(sent);

            MessageConsumer consumer = plain().createConsumer(queue);
            MapMessage received = (MapMessage) next(consumer);
            consumer.close();
            assertEquals(text, received.getString(key));
            // As text, because later clients give nested strings as UTF8Buffer.
            Map<?, ?> inner = (Map<?, ?>) received.getObject("nested");
            assertEquals(text, "" + inner.get(key));
            assertEquals("" + nested.get("list"), "" + inner.get("list"));
            assertEquals("" + sent.getObjectProperty(key), "" + received.getObjectProperty(key));
        }
    }

    /** MSG-3 */
    @Test
    public void everyMessageHasATimestamp() throws Exception {
        send(session(AUTO, "disableTimeStampsByDefault=true"), queue, "a");
        assertNotEquals(0, next(plain().createConsumer(queue)).getJMSTimestamp());
    }

    /** QUEUE-4 */
    @Test
    public void priorityIsStrict() throws Exception {
        for (int priority : List.of(1, 9)) {
            Message message = plain().createTextMessage("" + priority);
            plain().createProducer(queue).send(message, DeliveryMode.PERSISTENT, priority, 0);
        }
        expect(plain().createConsumer(queue), "9", "1");
    }

    /** SEL-11 */
    @Test
    public void integerDivisionTruncates() throws Exception {
        sendWith(queue, "a", "n", 7);
        assertEquals(List.of("a"), browse(queue, "n / 2 = 3"));
    }

    /** EXT-6, EXT-7 */
    @Test
    public void eachQueueHasItsOwnDeadLetters() throws Exception {
        Session session = session(TRANSACTED, "redeliveryPolicy.maximumRedeliveries=1");
        MessageConsumer consumer = session.createConsumer(queue);
        Message sent = plain().createTextMessage("bad");
        plain().createProducer(queue).send(sent, DeliveryMode.NON_PERSISTENT, 4, 0);
        for (int attempt = 0; attempt < 2; attempt++) {
            expect(consumer, "bad");
            session.rollback();
        }
        Queue deadLetters = plain().createQueue("DLQ." + queue.getQueueName());
        Message dead = expect(plain().createConsumer(deadLetters), "bad");
        assertEquals(sent.getJMSMessageID(), dead.getJMSMessageID());
        assertEquals(queue, ((org.apache.activemq.command.Message) dead).getOriginalDestination());
        assertEquals(2, dead.getIntProperty("JMS_WaypostDeliveries"));
        assertTrue(dead.getStringProperty("dlqDeliveryFailureCause").contains("redelivery policy"));
    }

    /** EXT-9 */
    @Test
    public void expiredMessagesHaveTheirOwnQueue() throws Exception {
        plain().createProducer(queue).send(plain().createTextMessage("a"), DeliveryMode.PERSISTENT, 4, 50);
        MessageConsumer expired =
                plain().createConsumer(plain().createQueue("EXPIRED." + queue.getQueueName()));
        expect(expired, "a");
    }

    /** EXT-10 */
    @Test
    public void duplicateIdsAreHonoured() throws Exception {
        sendWith(queue, "a", "_AMQ_DUPL_ID", "1");
        sendWith(queue, "again", "_AMQ_DUPL_ID", "1");
        expectOnly(queue, "a");
    }

    @Test
    public void noBlobMessages() throws Exception {
        Message blob = ((ActiveMQSession) plain()).createBlobMessage(new java.net.URL("file:/none"));
        refused("BlobMessage", () -> plain().createProducer(queue).send(blob));
    }

    @Test
    public void noOtherAdvisories() throws Exception {
        Topic advisory = plain().createTopic("ActiveMQ.Advisory.SlowConsumer.>");
        refused("SlowConsumer", () -> plain().createConsumer(advisory));
    }

    @Test
    public void noSubscriberLosesMessagesByAnOption() throws Exception {
        Topic lossy = plain().createTopic(name + "?consumer.maximumPendingMessageLimit=5");
        refused("maximumPendingMessageLimit", () -> plain().createConsumer(lossy));
    }

    /** EXT-25: ActiveMQ sends these only where a policy entry asks for it. */
    @Test
    public void aMessageThatNobodyConsumesIsAdvised() throws Exception {
        Topic advisory = plain().createTopic("ActiveMQ.Advisory.NoConsumer.Topic." + topic.getTopicName());
        MessageConsumer advice = plain().createConsumer(advisory);
        plain().createProducer(topic).send(plain().createTextMessage("unheard"), DeliveryMode.NON_PERSISTENT, 4, 0);
        expect(advice, "unheard");
    }

    /** EXT-5 */
    @Test
    public void noSendingToAWildcard() throws Exception {
        Topic wildcard = plain().createTopic(name + ".>");
        assertThrows(InvalidDestinationException.class, () -> send(wildcard, "a"));
    }

    /** XA-5: the send is asynchronous, so only the prepare can say that it was refused. */
    @Test
    public void aBranchWithARefusedSendRollsBack() throws Exception {
        XASession session = xaSession();
        Xid xid = Xa.xid(name);
        session.getXAResource().start(xid, XAResource.TMNOFLAGS);
        send(session, queue, "fine");
        session.createProducer(null).send(session.createTopic(name + ".>"), session.createMessage());
        session.getXAResource().end(xid, XAResource.TMSUCCESS);
        XAException failure = assertThrows(XAException.class, () -> session.getXAResource().prepare(xid));
        assertEquals(XAException.XA_RBROLLBACK, failure.errorCode);
        expectOnly(queue);
    }

    /** The connection outlives the refusal, and the transaction does not commit a part. TX-5 */
    @Test
    public void oversizedMessagesAreRefused() throws Exception {
        String huge = "x".repeat(40 * 1024 * 1024);
        assertThrows(ResourceAllocationException.class, () -> send(queue, huge));
        Session compressing = session(AUTO, "useCompression=true");
        assertThrows(ResourceAllocationException.class, () -> send(compressing, queue, huge));

        Connection connection = connect();
        BlockingQueue<JMSException> heard = new LinkedBlockingQueue<>();
        connection.setExceptionListener(heard::add);
        Session session = connection.createSession(true, TRANSACTED);
        send(session, queue, "small", huge);
        assertThrows(TransactionRolledBackException.class, session::commit);
        assertTrue(next(heard).getMessage().contains("limit"));
        expectOnly(queue);
    }

    /** ACK-13: a connection reports only the last message that any of its consumers saw. */
    @Test
    public void aBusyNeighbourDoesNotRaiseTheCount() throws Exception {
        Queue busy = plain().createQueue(name + ".busy");
        send(queue, "only prefetched");
        for (int round = 0; round < 3; round++) {
            Connection connection = connect();
            Session session = connection.createSession(false, AUTO);
            ActiveMQMessageConsumer idle = (ActiveMQMessageConsumer) session.createConsumer(queue);
            while (idle.getMessageSize() == 0) {
                Thread.sleep(5);
            }
            send(busy, "a");
            expect(session.createConsumer(busy), "a");
            connection.close();
        }
        assertEquals(2, deliveryCount(next(plain().createConsumer(queue))));
    }

    /** ACK-15: the client counts each refused commit, and gives the message up after a few. */
    @Test
    public void aCommitThatFindsNoRoomMakesNoDeadLetter() throws Exception {
        Queue full = plain().createQueue(System.getProperty("full"));
        send(queue, "healthy");
        ActiveMQConnection connection = (ActiveMQConnection) connect();
        connection.getRedeliveryPolicy().setInitialRedeliveryDelay(0);
        connection.getRedeliveryPolicy().setRedeliveryDelay(0);
        Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue);
        for (int attempt = 0; attempt < 16; attempt++) {
            session.createProducer(full).send(expect(consumer, "healthy"));
            refused("is full", session::commit);
        }
        expect(consumer, "healthy");
        session.commit();
    }
}
