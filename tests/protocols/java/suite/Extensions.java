package suite;

import static org.apache.activemq.ScheduledMessage.*;
import static org.junit.Assert.*;

import java.util.*;
import javax.jms.*;
import javax.jms.Queue;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.advisory.AdvisorySupport;
import org.apache.activemq.advisory.DestinationSource;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ConnectionInfo;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.ProducerInfo;
import org.apache.activemq.command.RemoveInfo;
import org.junit.Test;

/** What ActiveMQ adds to JMS, and programs lean on. */
public class Extensions extends Fixture {
    private Message with(String text, Object... properties) throws JMSException {
        Message message = plain().createTextMessage(text);
        for (int n = 0; n < properties.length; n += 2) {
            message.setObjectProperty((String) properties[n], properties[n + 1]);
        }
        return message;
    }

    private MessageConsumer ask(Destination of, Message request) throws JMSException {
        request.setJMSReplyTo(plain().createTemporaryQueue());
        MessageConsumer replies = plain().createConsumer(request.getJMSReplyTo());
        plain().createProducer(of).send(request);
        return replies;
    }

    private static Object about(Message advisory) {
        return ((ActiveMQMessage) advisory).getDataStructure();
    }

    /** EXT-26 */
    @Test
    public void aMessageRepeats() throws Exception {
        MessageConsumer consumer = plain().createConsumer(queue);
        plain().createProducer(queue).send(with(
                "tick", AMQ_SCHEDULED_DELAY, 100L, AMQ_SCHEDULED_PERIOD, 200L, AMQ_SCHEDULED_REPEAT, 2, "own", 7));
        Set<String> ids = new HashSet<>(), jobs = new HashSet<>();
        for (int n = 0; n < 3; n++) {
            Message firing = expect(consumer, "tick");
            assertEquals(7, firing.getIntProperty("own"));
            assertFalse(firing.propertyExists(AMQ_SCHEDULED_REPEAT));
            ids.add(firing.getJMSMessageID());
            jobs.add(firing.getStringProperty(AMQ_SCHEDULED_ID));
        }
        assertEquals(List.of(3, 1), List.of(ids.size(), jobs.size()));
        sendWith(queue, "end", AMQ_SCHEDULED_DELAY, 900L);
        expect(consumer, "end");
    }

    /** Cancels this test's jobs as they are listed, up to the one called "last". Returns their texts. */
    private Set<String> cancelListed() throws JMSException {
        Topic scheduler = plain().createTopic(AMQ_SCHEDULER_MANAGEMENT_DESTINATION);
        sendWith(queue, name + "last", AMQ_SCHEDULED_DELAY, 400 * 86_400_000L);
        MessageConsumer listing = ask(scheduler, with("", AMQ_SCHEDULER_ACTION, AMQ_SCHEDULER_ACTION_BROWSE));
        Set<String> listed = new HashSet<>();
        while (!listed.contains("last")) {
            Message job = next(listing);
            if (job instanceof TextMessage && String.valueOf(text(job)).startsWith(name)) {
                listed.add(text(job).substring(name.length()));
                plain().createProducer(scheduler).send(with("", AMQ_SCHEDULER_ACTION, AMQ_SCHEDULER_ACTION_REMOVE,
                        AMQ_SCHEDULED_ID, job.getStringProperty(AMQ_SCHEDULED_ID)));
            }
        }
        return listed;
    }

    /** EXT-26 */
    @Test
    public void whatIsScheduledIsListedAndCancelled() throws Exception {
        sendWith(queue, name + "cron", AMQ_SCHEDULED_CRON, "0 0 1 1 *");
        sendWith(queue, name + "delay", AMQ_SCHEDULED_DELAY, 3_600_000L);
        assertEquals(Set.of("cron", "delay", "last"), cancelListed());
        assertEquals(Set.of("last"), cancelListed());
    }

    /** EXT-25 */
    @Test
    public void consumersAndProducersAreAdvised() throws Exception {
        MessageConsumer first = plain().createConsumer(queue);
        MessageConsumer consumers = plain().createConsumer(AdvisorySupport.getConsumerAdvisoryTopic(queue));
        Message existing = next(consumers);
        assertEquals(queue, ((ConsumerInfo) about(existing)).getDestination());
        plain().createConsumer(queue);
        assertEquals(2, next(consumers).getIntProperty("consumerCount"));
        first.close();
        Message gone = next(consumers);
        assertEquals(((ConsumerInfo) about(existing)).getConsumerId(), ((RemoveInfo) about(gone)).getObjectId());
        assertEquals(1, gone.getIntProperty("consumerCount"));

        MessageConsumer producers = plain().createConsumer(AdvisorySupport.getProducerAdvisoryTopic(queue));
        MessageProducer producer = plain().createProducer(queue);
        assertEquals(queue, ((ProducerInfo) about(next(producers))).getDestination());
        producer.close();
        assertEquals(0, next(producers).getIntProperty("producerCount"));
    }

    /** EXT-25 */
    @Test
    public void connectionsAreAdvised() throws Exception {
        MessageConsumer advice = plain().createConsumer(AdvisorySupport.getConnectionAdvisoryTopic());
        Connection other = connect("clientID=" + name);
        Object told;
        do {
            told = about(next(advice));
        } while (!(told instanceof ConnectionInfo info && name.equals(info.getClientId())));
        Object id = ((ConnectionInfo) told).getConnectionId();
        other.close();
        do {
            told = about(next(advice));
        } while (!(told instanceof RemoveInfo removal && id.equals(removal.getObjectId())));
    }

    /** EXT-25 */
    @Test
    public void expiryAndDeadLettersAreAdvised() throws Exception {
        ActiveMQDestination source = (ActiveMQDestination) queue;
        MessageConsumer expired = plain().createConsumer(AdvisorySupport.getExpiredMessageTopic(source));
        MessageConsumer dead = plain().createConsumer(AdvisorySupport.getMessageDLQdAdvisoryTopic(source));
        Message bad = with("bad"), late = with("late");
        plain().createProducer(queue).send(bad);
        Session failing = session(TRANSACTED, "redeliveryPolicy.maximumRedeliveries=0");
        MessageConsumer consumer = failing.createConsumer(queue);
        expect(consumer, "bad");
        failing.rollback();
        assertEquals(bad.getJMSMessageID(), ((Message) about(next(dead))).getJMSMessageID());
        consumer.close();

        plain().createProducer(queue).send(late, DeliveryMode.PERSISTENT, 4, 100);
        sendWith(queue, "end", AMQ_SCHEDULED_DELAY, 300L);
        assertNotNull(plain().createConsumer(queue, "none = 1"));
        Message advice = null;
        while (advice == null) {
            browse(queue, null); // which makes ActiveMQ look for expired messages
            advice = expired.receive(200);
        }
        assertEquals(late.getJMSMessageID(), advice.getStringProperty("orignalMessageId"));
    }

    /** EXT-25 */
    @Test
    public void aDestinationIsListedUntilItIsDestroyed() throws Throwable {
        ActiveMQConnection connection = (ActiveMQConnection) connect();
        DestinationSource listed = connection.getDestinationSource();
        send(queue, "goes with it");
        eventually(() -> assertTrue(listed.getQueues().contains(queue)));
        MessageConsumer consumer = plain().createConsumer(queue);
        assertThrows(JMSException.class, () -> connection.destroyDestination((ActiveMQQueue) queue));
        consumer.close();
        eventually(() -> connection.destroyDestination((ActiveMQQueue) queue));
        eventually(() -> assertFalse(listed.getQueues().contains(queue)));
        expectOnly(queue);
    }

    @Test
    public void statisticsAreAnswered() throws Exception {
        send(queue, "a", "b", "c");
        Queue statistics = plain().createQueue("ActiveMQ.Statistics.Destination." + queue.getQueueName());
        MapMessage figures = (MapMessage) next(ask(statistics, with("")));
        assertEquals(spell(queue), figures.getString("destinationName"));
        assertEquals(List.of(3L, 3L, 0L, 0L), List.of(figures.getLong("size"), figures.getLong("enqueueCount"),
                figures.getLong("dequeueCount"), figures.getLong("consumerCount")));
        figures = (MapMessage) next(ask(plain().createQueue("ActiveMQ.Statistics.Broker"), with("")));
        assertTrue(figures.getLong("size") >= 3);
    }

    /** EXT-27 */
    @Test
    public void theConsumerWithTheHighestPriorityIsFilledFirst() throws Exception {
        String options = queue.getQueueName() + "?consumer.prefetchSize=";
        MessageConsumer spare = session(CLIENT).createConsumer(plain().createQueue(options + "10"));
        MessageConsumer preferred =
                session(CLIENT).createConsumer(plain().createQueue(options + "3&consumer.priority=5"));
        send(queue, numbers(5));
        expect(spare, "3", "4");
        expect(preferred, "0", "1", "2");
    }
}
