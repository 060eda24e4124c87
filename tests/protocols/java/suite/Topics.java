package suite;

import static org.junit.Assert.*;

import javax.jms.*;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.command.ActiveMQDestination;
import org.junit.Test;

public class Topics extends Fixture {
    /** TOPIC-1, TOPIC-12 */
    @Test
    public void everySubscriberGetsACopy() throws Exception {
        send(topic, "early");
        MessageConsumer one = session(AUTO).createConsumer(topic);
        MessageConsumer two = session(CLIENT, "prefetchPolicy.all=2").createConsumer(topic);
        send(topic, numbers(10));
        assertEquals(topic, expect(one, numbers(10)).getJMSDestination());
        expect(two, numbers(10));
    }

    /** EXT-19: a subscriber with a small window still gets a burst. */
    @Test
    public void nonPersistent() throws Exception {
        MessageConsumer consumer = session(AUTO, "prefetchPolicy.all=5").createConsumer(topic);
        MessageProducer producer = plain().createProducer(topic);
        producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
        for (String text : numbers(200)) {
            producer.send(plain().createTextMessage(text));
        }
        expect(consumer, numbers(200));
    }

    /** TOPIC-3, TOPIC-4, TOPIC-6, TOPIC-9 */
    @Test
    public void durableSubscription() throws Exception {
        Connection first = connect("clientID=" + name);
        first.createSession(false, AUTO).createDurableSubscriber(topic, "s", "n > 1", false);
        first.close();
        sendWith(topic, "small", "n", 1);
        sendWith(topic, "kept", "n", 2);

        Session session = session(AUTO, "clientID=" + name);
        MessageConsumer consumer = session.createDurableSubscriber(topic, "s", "n > 1", false);
        expect(consumer, "kept");
        assertThrows(JMSException.class, () -> session.createDurableSubscriber(topic, "s"));
        assertThrows(JMSException.class, () -> session.unsubscribe("s"));
        consumer.close();
        sendWith(topic, "dropped with the old selector", "n", 2);
        consumer = session.createDurableSubscriber(topic, "s");
        send(topic, "new");
        expect(consumer, "new");
        consumer.close();
        session.unsubscribe("s");
        assertThrows(InvalidDestinationException.class, () -> session.unsubscribe("s"));
    }

    /** TOPIC-11 */
    @Test
    public void aClientIdHasOneHolder() throws Exception {
        Connection holder = connect("clientID=" + name);
        assertThrows(InvalidClientIDException.class, () -> connect("clientID=" + name));
        holder.close();
        assertEquals(name, connect("clientID=" + name).getClientID());
    }

    /** TOPIC-8 */
    @Test
    public void noLocal() throws Exception {
        Session own = session(AUTO);
        MessageConsumer consumer = own.createConsumer(topic, null, true);
        send(own, topic, "mine");
        send(topic, "theirs");
        expect(consumer, "theirs");
    }

    /** EXT-4, EXT-5 */
    @Test
    public void wildcards() throws Exception {
        MessageConsumer one = plain().createConsumer(plain().createTopic(name + ".*"));
        MessageConsumer any = plain().createConsumer(plain().createTopic(name + ".>"));
        Topic deep = plain().createTopic(name + ".a.b");
        send(deep, "deep");
        send(topic, "near");
        expect(one, "near");
        assertEquals(deep, expect(any, "deep").getJMSDestination());
        expect(any, "near");
    }

    /** EXT-15 */
    @Test
    public void virtualTopic() throws Exception {
        MessageConsumer consumer =
                plain().createConsumer(plain().createQueue("Consumer.app.VirtualTopic." + name));
        send(plain().createTopic("VirtualTopic." + name), "a");
        expect(consumer, "a");
    }

    /** MSG-17, TEMP-1, TEMP-2 */
    @Test
    public void requestAndReplyAcrossConnections() throws Exception {
        Session server = session(AUTO);
        MessageConsumer requests = server.createConsumer(queue);
        Session client = session(AUTO);
        for (Destination replyTo : new Destination[] {
            client.createTemporaryQueue(), client.createTemporaryTopic()
        }) {
            MessageConsumer replies = client.createConsumer(replyTo);
            Message request = client.createTextMessage("ping");
            request.setJMSReplyTo(replyTo);
            client.createProducer(queue).send(request);
            send(server, expect(requests, "ping").getJMSReplyTo(), "pong");
            assertEquals(replyTo, expect(replies, "pong").getJMSDestination());
            assertThrows(InvalidDestinationException.class, () -> server.createConsumer(replyTo));
        }
    }

    /** TEMP-1, TEMP-3 */
    @Test
    public void temporariesAreAdvised() throws Throwable {
        Connection owner = connect();
        Session session = owner.createSession(false, AUTO);
        TemporaryQueue before = session.createTemporaryQueue();
        ActiveMQConnection other = (ActiveMQConnection) connect();
        TemporaryQueue after = session.createTemporaryQueue();
        Session sender = other.createSession(false, AUTO);
        eventually(() -> send(sender, before, "a"));
        eventually(() -> send(sender, after, "a"));

        MessageConsumer consumer = session.createConsumer(before);
        assertThrows(JMSException.class, before::delete);
        consumer.close();
        before.delete();
        eventually(() -> assertTrue(other.isDeleted((ActiveMQDestination) before)));
        owner.close();
        eventually(() -> assertTrue(other.isDeleted((ActiveMQDestination) after)));
        Session unadvised = session(AUTO, "watchTopicAdvisories=false");
        assertThrows(JMSException.class, () -> send(unadvised, after, "gone"));
    }
}
