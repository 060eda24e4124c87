package waypost.jndi;

import java.util.HashMap;
import java.util.Map;
import java.util.regex.Pattern;
import javax.naming.NamingException;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;

/** Builds the three kinds of object that a name can hold. The server never chooses a class. */
final class Administered {
    // A broker URL can do much more than connect: vm: starts a broker from a remote Spring file,
    // and options can trust every serialized class. So only these forms come from the registry.
    private static final String OPTION = "(jms\\.(prefetchPolicy\\.\\w+|redeliveryPolicy\\.\\w+"
            + "|useAsyncSend|alwaysSyncSend|useCompression|optimizeAcknowledge|producerWindowSize"
            + "|sendTimeout|closeTimeout|nonBlockingRedelivery|watchTopicAdvisories)"
            + "|wireFormat\\.maxInactivityDuration\\w*|connectionTimeout|soTimeout|keepAlive"
            + "|tcpNoDelay|randomize|timeout|backup|priorityBackup|useExponentialBackOff"
            + "|(initial|max)ReconnectDelay|(max|startupMax)ReconnectAttempts)=[\\w.-]+";
    private static final String QUERY = "(\\?" + OPTION + "(&" + OPTION + ")*)?";
    private static final String NODE =
            "(tcp|ssl|nio|nio\\+ssl)://([\\w.-]+|\\[[0-9a-fA-F:.]+\\]):\\d+" + QUERY;
    private static final String NODES = NODE + "(," + NODE + ")*";
    private static final Pattern BROKER_URL =
            Pattern.compile(NODE + "|failover:(//)?(" + NODES + "|\\(" + NODES + "\\)" + QUERY + ")");

    private Administered() {}

    static ActiveMQDestination destination(String type, String name) throws NamingException {
        // ActiveMQ would take what follows a '?' for options, and so name another destination.
        if (name.contains("?")) {
            throw new NamingException("The ActiveMQ client cannot address '" + name + "': it has a '?'.");
        }
        return type.equals("queue") ? new ActiveMQQueue(name) : new ActiveMQTopic(name);
    }

    /** The registry's settings, then the context's login, then the environment's own settings. */
    static ActiveMQConnectionFactory factory(Map<?, ?> found, Map<?, ?> environment)
            throws NamingException {
        String url = String.valueOf(found.get("openwire_url"));
        if (url.length() > 4000 || !BROKER_URL.matcher(url).matches()) {
            throw new NamingException("The factory's OpenWire URL is not plain tcp, ssl or failover "
                    + "with tuning options, so it is not taken from the registry: " + url);
        }
        ActiveMQConnectionFactory factory = "true".equals(String.valueOf(environment.get("xa")))
                ? new ActiveMQXAConnectionFactory()
                : new ActiveMQConnectionFactory();
        factory.getPrefetchPolicy().setAll(Integer.parseInt(String.valueOf(found.get("prefetch"))));
        if (!"".equals(found.get("client_id"))) {
            factory.setClientID((String) found.get("client_id"));
        }
        factory.setBrokerURL(url);
        Registry login = new Registry(environment);
        factory.setUserName(login.user);
        factory.setPassword(login.password);
        Map<String, Object> settings = new HashMap<>();
        environment.forEach((key, value) -> settings.put(key.toString(), value));
        factory.buildFromMap(settings);
        return factory;
    }
}
