package suite;

import static org.junit.Assert.*;

import java.util.*;
import javax.jms.*;
import javax.jms.Queue;
import javax.naming.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.junit.Test;

/** Reads the names that test_java.py binds under the context in the system property "context". */
public class Jndi extends Fixture {
    private static final String ROOT = System.getProperty("context");

    private static Context names(String... settings) throws NamingException {
        Hashtable<String, String> environment = new Hashtable<>();
        environment.put(Context.INITIAL_CONTEXT_FACTORY, "waypost.jndi.WaypostContextFactory");
        environment.put(Context.PROVIDER_URL, System.getProperty("registry"));
        environment.put(Context.SECURITY_PRINCIPAL, USER);
        environment.put(Context.SECURITY_CREDENTIALS, PASSWORD);
        for (int n = 0; n < settings.length; n += 2) {
            environment.put(settings[n], settings[n + 1]);
        }
        return new InitialContext(environment);
    }

    /** NAME-1, NAME-3, NAME-9, NAME-11 */
    @Test
    public void lookupsAndSubcontexts() throws Exception {
        Queue orders = (Queue) names().lookup(ROOT + "/orders");
        assertEquals(ROOT + ".orders", orders.getQueueName());
        Context context = (Context) names().lookup("java:comp/env/" + ROOT);
        for (String other : List.of("orders", "alias", "sub/a+b #%2F?заказы", "sub/x\\/y")) {
            assertEquals(orders, context.lookup(other));
        }
        assertEquals(orders, ((Context) context.lookup("")).lookup(new CompositeName("sub").add("x/y")));
        assertEquals("./orders", ((LinkRef) context.lookupLink("alias")).getLinkName());
        assertEquals(ROOT + ".events", ((Topic) context.lookup("events")).getTopicName());
    }

    @Test
    public void aQueueCanStandForABoundName() throws Exception {
        Queue bound = plain().createQueue("name://" + ROOT + "/alias");
        send(bound, "a");
        assertEquals(names().lookup(ROOT + "/orders"), expect(plain().createConsumer(bound), "a").getJMSDestination());
    }

    /** NAME-8 */
    @Test
    public void listing() throws Exception {
        List<String> listed = new ArrayList<>();
        for (NameClassPair pair : Collections.list(names().list(ROOT))) {
            listed.add(pair.getName() + " " + pair.getClassName().replaceAll(".*\\.", ""));
        }
        assertEquals(List.of("alias LinkRef", "events ActiveMQTopic", "factory ActiveMQConnectionFactory",
                "orders ActiveMQQueue", "sub Context"), listed);
        Context sub = (Context) names().lookup(ROOT + "/sub");
        List<Binding> bindings = Collections.list(sub.listBindings(""));
        assertEquals(2, bindings.size());
        for (Binding binding : bindings) {
            assertEquals(binding.getObject(), sub.lookup(binding.getName()));
        }
    }

    @Test
    public void aFactoryHasTheRegistrysSettingsAndTheContextsLogin() throws Exception {
        ActiveMQConnectionFactory factory = (ActiveMQConnectionFactory)
                names("useCompression", "true", "xa", "true").lookup(ROOT + "/factory");
        assertEquals(7, factory.getPrefetchPolicy().getQueuePrefetch());
        assertTrue(factory.isUseCompression());
        Connection connection = ((XAConnectionFactory) factory).createXAConnection();
        connection.start();
        assertEquals(ROOT, connection.getClientID());
        connection.close();
    }

    /** NAME-2 */
    @Test
    public void eachFailureHasItsException() throws Exception {
        assertThrows(NameNotFoundException.class, () -> names().lookup(ROOT + "/missing"));
        assertThrows(NotContextException.class, () -> names().list(ROOT + "/orders"));
        assertThrows(InvalidNameException.class, () -> names().lookup(ROOT + "/'open"));
        assertThrows(OperationNotSupportedException.class, () -> names().unbind(ROOT));
        assertThrows(AuthenticationException.class, () -> names(Context.SECURITY_PRINCIPAL, name).lookup(ROOT));
        assertThrows(ConfigurationException.class, () -> names(Context.PROVIDER_URL, URL).lookup(ROOT));
    }

    @Test
    public void theNextAddressIsTriedIfOneIsDown() throws Exception {
        String down = System.getProperty("down");
        assertThrows(CommunicationException.class, () -> names(Context.PROVIDER_URL, down).lookup(ROOT));
        String both = down + ", " + System.getProperty("registry") + "/";
        assertTrue(names(Context.PROVIDER_URL, both).lookup(ROOT) instanceof Context);
    }

    @Test
    public void theRegistryCannotMakeTheClientLoadClasses() throws Exception {
        for (String factory : List.of("embedded", "trusting")) {
            String reason = assertThrows(NamingException.class, () -> names().lookup(ROOT + "." + factory)).getMessage();
            assertTrue(reason, reason.contains("not taken from the registry"));
        }
        assertTrue(names().lookup(ROOT + ".tuned") instanceof ConnectionFactory);
    }
}
