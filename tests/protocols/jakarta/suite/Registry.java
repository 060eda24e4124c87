package suite;

import static org.junit.Assert.*;

import jakarta.jms.*;
import jakarta.jms.Queue;
import java.util.*;
import java.util.concurrent.*;
import java.net.URI;
import java.net.http.*;
import javax.naming.*;
import javax.naming.event.*;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.apache.qpid.jms.JmsQueue;
import org.junit.Test;

/** Needs what test_jakarta.py has made in Waypost's registry, under the system property "context". */
public class Registry extends Fixture {
    private static final String ROOT = System.getProperty("context");

    private static Context names(String... settings) throws NamingException {
        Hashtable<String, String> environment = new Hashtable<>(Map.of(
                Context.INITIAL_CONTEXT_FACTORY, "waypost.jndi.WaypostContextFactory",
                Context.PROVIDER_URL, System.getProperty("registry"),
                Context.SECURITY_PRINCIPAL, USER, Context.SECURITY_CREDENTIALS, PASSWORD));
        for (int n = 0; n < settings.length; n += 2) {
            environment.put(settings[n], settings[n + 1]);
        }
        return new InitialContext(environment);
    }

    /** Calls Waypost's REST API, as an operator would. */
    private static void operate(String method, String path, String json) throws Exception {
        String login = Base64.getEncoder().encodeToString((USER + ":" + PASSWORD).getBytes());
        HttpRequest request = HttpRequest.newBuilder(URI.create(System.getProperty("registry") + "/api/v1/" + path))
                .version(HttpClient.Version.HTTP_1_1)
                .headers("Authorization", "Basic " + login, "Content-Type", "application/json")
                .method(method, HttpRequest.BodyPublishers.ofString(json.replace('\'', '"'))).build();
        HttpResponse<String> answer = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        assertEquals(answer.body(), 2, answer.statusCode() / 100);
    }

    private static void bind(String name, String type, String target) throws Exception {
        operate("PUT", "names/" + name, "{'type': '" + type + "', 'target': '" + target + "', 'parents': true}");
    }

    /** NAME-2, NAME-8, NAME-11, MSG-7 */
    @Test
    public void lookupsGiveQpidsObjects() throws Exception {
        JmsConnectionFactory factory = (JmsConnectionFactory) names("closeTimeout", "4711").lookup(ROOT + "/factory");
        assertEquals(List.of(7, 4711L), List.of(factory.getPrefetchPolicy().getConfiguredPrefetch(null, new JmsQueue(""), false, false), factory.getCloseTimeout()));
        Queue orders = (Queue) names().lookup("java:comp/env/" + ROOT + "/orders");
        try (JMSContext context = factory.createContext()) {
            assertEquals(ROOT, context.getClientID());
            context.createProducer().send(orders, "a");
            assertEquals(USER, context.createConsumer(orders).receive(WAIT_MS).getStringProperty("JMSXUserID"));
        }
        assertEquals(List.of("JmsConnectionFactory", "JmsQueue"), Collections.list(names().list(ROOT)).stream()
                .map(pair -> pair.getClassName().replaceAll(".*\\.", "")).toList());
        assertThrows(NameNotFoundException.class, () -> names().lookup(ROOT + "/missing"));
        assertThrows(ConfigurationException.class, () -> names("xa", "true").lookup(ROOT + "/factory"));
        assertThrows(ConfigurationException.class, () -> names("waypost.client", "activemq").lookup(ROOT + "/orders"));
    }

    @Test
    public void theProgramsOwnSettingsApplyOrAreRefused() throws Exception {
        JmsConnectionFactory factory = (JmsConnectionFactory) names("jms.sendTimeout", "9000",
                "failover.maxReconnectAttempts", "3", "amqp.vhost", "a b").lookup("ConnectionFactory");
        assertEquals(9000, factory.getSendTimeout());
        assertTrue(factory.getRemoteURI(), factory.getRemoteURI().startsWith("failover:(" + URL + ")?"));
        started(factory.createConnection());
        for (String[] wrong : new String[][] {{"prefetchPolicy.al", "1"}, {"prefetchPolicy.all", "x"}}) {
            assertThrows(ConfigurationException.class, () -> names(wrong).lookup("ConnectionFactory"));
        }
    }

    @Test
    public void theRegistryCannotLoosenTheClient() throws Exception {
        String reason = assertThrows(NamingException.class, () -> names().lookup(ROOT + ".trusting")).getMessage();
        assertTrue(reason, reason.contains("not taken from the registry"));
        started(((ConnectionFactory) names().lookup(ROOT + ".tuned")).createConnection());
    }

    /** NAME-4, NAME-13 */
    @Test
    public void aBoundNameAsAnAddressFollowsARebind() throws Exception {
        Queue other = plain().createQueue(name + ".other"), bound = plain().createQueue(name + "/in");
        send(queue, "old");
        MessageConsumer direct = plain().createConsumer(other);
        bind(name + "/in", "queue", queue.getQueueName());
        MessageProducer producer = plain().createProducer(bound);
        producer.send(plain().createTextMessage("before"));
        bind(name + "/in", "queue", other.getQueueName());
        producer.send(plain().createTextMessage("after"));
        expect(direct, "after");
        expectOnly(queue, "old", "before");
    }

    private static final class Recorder implements ObjectChangeListener, NamespaceChangeListener {
        final BlockingQueue<String> events = new LinkedBlockingQueue<>();

        @Override public void objectChanged(NamingEvent event) { note("changed", event.getNewBinding()); }
        @Override public void objectAdded(NamingEvent event) { note("added", event.getNewBinding()); }
        @Override public void objectRemoved(NamingEvent event) { note("removed", event.getOldBinding()); }
        @Override public void objectRenamed(NamingEvent event) { note("renamed", event.getNewBinding()); }
        @Override public void namingExceptionThrown(NamingExceptionEvent event) { events.add(event.getException().toString()); }

        private void note(String what, Binding binding) {
            events.add(what + " " + binding.getName() + (binding.getObject() instanceof Destination it ? " " + it : ""));
        }
    }

    /** NAME-4, NAME-5, NAME-9 */
    @Test
    public void listenersHearOfBindsRebindsAndUnbinds() throws Exception {
        send(queue, "a");
        send(topic, "a");
        bind(name + "/alias", "link", "./sub/in");
        EventContext context = (EventContext) names().lookup(name);
        Recorder one = new Recorder(), level = new Recorder(), tree = new Recorder();
        context.addNamingListener("alias", EventContext.OBJECT_SCOPE, one);
        context.addNamingListener("sub", EventContext.ONELEVEL_SCOPE, level);
        context.addNamingListener("", EventContext.SUBTREE_SCOPE, tree);

        bind(name + "/sub/in", "queue", queue.getQueueName());
        assertEquals("added alias " + queue, next(one.events));
        assertEquals("added sub/in " + queue, next(level.events));
        assertEquals(List.of("added sub", "added sub/in " + queue), List.of(next(tree.events), next(tree.events)));
        bind(name + "/sub/in", "topic", topic.getTopicName());
        assertEquals("changed alias " + topic, next(one.events));
        assertEquals("changed sub/in " + topic, next(level.events));
        context.removeNamingListener(level);
        operate("DELETE", "names/" + name + "/sub/in", "");
        assertEquals("removed alias " + topic, next(one.events));
        context.close();
        assertEquals(List.of(), List.copyOf(level.events));
    }

    /** NAME-14, LIFE-1 */
    @Test
    public void rightsHold() throws Exception {
        String[] login = System.getProperty("reader").split(":");
        Session session = started(factory(URL).createConnection(login[0], login[1])).createSession(AUTO);
        Queue readable = session.createQueue(ROOT + ".readable");
        assertThrows(JMSSecurityException.class, () -> session.createProducer(readable));
        assertThrows(JMSSecurityException.class, () -> session.createProducer(null).send(readable, session.createMessage()));
        assertThrows(JMSSecurityException.class, () -> session.createConsumer(queue));
        assertThrows(JMSSecurityException.class, () -> session.createConsumer(session.createQueue(ROOT + "/orders")));
        assertThrows(InvalidDestinationException.class, () -> session.createConsumer(session.createQueue(ROOT + ".readable.not")));
        send(readable, "a");
        expect(session.createConsumer(readable), "a");
    }

    /** EXT-12, ACK-15, TX-5 */
    @Test
    public void aFullQueueRefuses() throws Exception {
        operate("POST", "queues", "{'name': '" + name + ".full', 'max_depth': 1, 'when_full': 'fail'}");
        operate("POST", "queues", "{'name': '" + queue + "', 'max_deliveries': 1}");
        Queue full = plain().createQueue(name + ".full");
        send(full, "fills it");
        assertThrows(ResourceAllocationException.class, () -> send(full, "refused"));
        send(queue, "input");
        Session session = session(TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue);
        expect(consumer, "input");
        send(session, full, "output");
        assertThrows(TransactionRolledBackException.class, session::commit);
        assertTrue(expect(consumer, "input").getJMSRedelivered());
    }

    /** EXT-24, LIFE-7 */
    @Test
    public void aRenameChangesNothingAndADeletionIsReported() throws Exception {
        Connection connection = connect();
        BlockingQueue<Object> heard = new LinkedBlockingQueue<>();
        connection.setExceptionListener(heard::add);
        connection.createSession(AUTO).createConsumer(queue).setMessageListener(heard::add);
        MessageProducer producer = plain().createProducer(queue);
        operate("PATCH", "queues/" + queue, "{'name': '" + name + ".renamed'}");
        producer.send(plain().createTextMessage("a"));
        assertEquals("a", text((Message) next(heard)));
        operate("DELETE", "queues/" + name + ".renamed?messages=1", "");
        assertTrue(next(heard) instanceof InvalidDestinationException);
    }

    @Test
    public void overWebSocket() throws Exception {
        String url = System.getProperty("registry").replace("http", "amqpws") + "/ws/v1/amqp";
        Session session = connectTo(url).createSession(AUTO);
        send(session, queue, "a", "é".repeat(2_000_000));
        expect(session.createConsumer(queue), "a", "é".repeat(2_000_000));
    }
}
