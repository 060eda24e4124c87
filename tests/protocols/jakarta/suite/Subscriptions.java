package suite;

import static org.junit.Assert.*;

import jakarta.jms.*;
import jakarta.jms.IllegalStateException;
import jakarta.jms.Queue;
import java.util.*;
import java.util.concurrent.*;
import org.junit.Test;

public class Subscriptions extends Fixture {
    private Session as(String clientId, String... options) throws JMSException {
        List<String> all = new ArrayList<>(List.of(options));
        if (clientId != null) all.add("clientID=" + clientId);
        return session(AUTO, all.toArray(String[]::new));
    }

    /** TOPIC-1, TOPIC-2, TOPIC-12 */
    @Test
    public void everySubscriberGetsACopy() throws Exception {
        send(topic, "early");
        MessageConsumer one = session(AUTO).createConsumer(topic);
        MessageConsumer two = session(CLIENT, "prefetchPolicy.all=2").createConsumer(topic);
        send(topic, numbers(10));
        assertEquals(topic, expect(one, numbers(10)).getJMSDestination());
        expect(two, numbers(10));
        one.close();
        send(topic, "missed");
        one = plain().createConsumer(topic);
        send(topic, "new");
        expect(one, "new");
    }

    /** TOPIC-3, TOPIC-4, TOPIC-6, TOPIC-9, TOPIC-10 */
    @Test
    public void durable() throws Exception {
        String sub = "a.b-c_" + "s".repeat(128);
        Connection first = connect("clientID=" + name);
        first.createSession(AUTO).createDurableConsumer(topic, sub, "n > 1", false);
        first.close();
        sendWith(topic, "small", "n", 1);
        sendWith(topic, "kept", "n", 2);

        Session session = as(name);
        MessageConsumer consumer = session.createDurableConsumer(topic, sub, "n > 1", false);
        expect(consumer, "kept");
        assertThrows(JMSException.class, () -> session.createDurableConsumer(topic, sub));
        assertThrows(JMSException.class, () -> session.unsubscribe(sub));
        consumer.close();
        sendWith(topic, "dropped with the old selector", "n", 2);
        consumer = session.createDurableConsumer(topic, sub);
        send(topic, "new");
        expect(consumer, "new");
        consumer.close();
        session.unsubscribe(sub);
        assertThrows(InvalidDestinationException.class, () -> session.unsubscribe(sub));
        assertThrows(IllegalStateException.class, () -> plain().createDurableConsumer(topic, sub));
    }

    /** TOPIC-5, TOPIC-7 */
    @Test
    public void sharedEndsWithItsLastConsumer() throws Exception {
        MessageConsumer one = as(null, "prefetchPolicy.all=0").createSharedConsumer(topic, name);
        MessageConsumer two = as(null, "prefetchPolicy.all=0").createSharedConsumer(topic, name);
        MessageConsumer qualified = as(name).createSharedConsumer(topic, name);
        MessageConsumer durable = as(null).createSharedDurableConsumer(topic, name);
        send(topic, "a", "b", "c");
        expect(one, "a");
        expect(two, "b");
        expect(qualified, "a", "b", "c");
        expect(durable, "a", "b", "c");
        one.close();
        two.close();
        MessageConsumer again = plain().createSharedConsumer(topic, name);
        send(topic, "new");
        expect(again, "new");
    }

    /** TOPIC-3, TOPIC-5, TOPIC-9 */
    @Test
    public void sharedDurableWithAndWithoutAClientId() throws Exception {
        for (String clientId : Arrays.asList(null, name)) {
            Session session = as(clientId, "prefetchPolicy.all=0");
            session.createSharedDurableConsumer(topic, name).close();
            send(topic, "a", "b");
            MessageConsumer one = session.createSharedDurableConsumer(topic, name);
            MessageConsumer two = (clientId == null ? as(null) : session).createSharedDurableConsumer(topic, name);
            expect(two, "a");
            two.close();
            expect(one, "b");
            one.close();
            send(topic, "deleted");
            session.unsubscribe(name);
            one = session.createSharedDurableConsumer(topic, name);
            send(topic, "new");
            expect(one, "new");
            one.close();
            session.unsubscribe(name);
        }
    }

    /** TOPIC-6 */
    @Test
    public void oneInUseCannotBeChanged() throws Exception {
        MessageConsumer consumer = as(null).createSharedDurableConsumer(topic, name);
        assertThrows(JMSException.class, () -> as(null).createSharedDurableConsumer(topic, name, "n = 1"));
        send(topic, "still here");
        expect(consumer, "still here");
    }

    /** TOPIC-8 */
    @Test
    public void noLocal() throws Exception {
        Connection own = connect("clientID=" + name);
        Session session = own.createSession(AUTO);
        MessageConsumer plain = session.createConsumer(topic, null, true);
        MessageConsumer durable = session.createDurableConsumer(topic, "s", null, true);
        send(session, topic, "own");
        send(topic, "other");
        expect(plain, "other");
        expect(durable, "other");
        own.close();
        session = as(name);
        send(session, topic, "own again");
        send(topic, "last");
        expect(session.createDurableConsumer(topic, "s", null, true), "last");
    }

    /** TOPIC-11 */
    @Test
    public void aClientIdHasOneHolder() throws Exception {
        Connection holder = connect("clientID=" + name);
        try (Connection second = factory(URL).createConnection()) {
            assertThrows(InvalidClientIDException.class, () -> second.setClientID(name));
        }
        assertThrows(IllegalStateException.class, () -> holder.setClientID("other"));
        holder.close();
        assertEquals(name, connect("clientID=" + name).getClientID());
    }

    /** EXT-4, EXT-5 */
    @Test
    public void wildcards() throws Exception {
        MessageConsumer words = plain().createConsumer(plain().createTopic(name + ".*"));
        MessageConsumer all = plain().createConsumer(plain().createTopic(name + ".#"));
        send(plain().createTopic(name + ".a.b"), "deep");
        send(topic, "shallow");
        expect(all, "deep", "shallow");
        assertEquals(topic, expect(words, "shallow").getJMSDestination());
    }

    @Test
    public void aSubscriptionByItsFullyQualifiedName() throws Exception {
        Topic qualified = plain().createTopic(topic.getTopicName() + "::" + name);
        MessageConsumer consumer = session(AUTO).createConsumer(qualified);
        send(topic, "a");
        expect(consumer, "a");
    }
}
