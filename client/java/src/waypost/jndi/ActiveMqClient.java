package waypost.jndi;

import java.util.HashMap;
import java.util.Map;
import java.util.regex.Pattern;
import javax.naming.NamingException;

/** ActiveMQ Classic's client, over OpenWire. */
final class ActiveMqClient extends Client {
    private static final Pattern URL = urls(
            "(tcp|ssl|nio|nio\\+ssl)://" + HOST_AND_PORT,
            "jms\\.(prefetchPolicy\\.\\w+|redeliveryPolicy\\.\\w+"
                    + "|useAsyncSend|alwaysSyncSend|useCompression|optimizeAcknowledge|producerWindowSize"
                    + "|sendTimeout|closeTimeout|nonBlockingRedelivery|watchTopicAdvisories)"
                    + "|wireFormat\\.maxInactivityDuration\\w*|connectionTimeout|soTimeout|keepAlive"
                    + "|tcpNoDelay|randomize|timeout|backup|priorityBackup|useExponentialBackOff"
                    + "|(initial|max)ReconnectDelay|(max|startupMax)ReconnectAttempts");

    @Override
    String name() {
        return "activemq";
    }

    @Override
    String className(String type) {
        return type.equals("queue") ? "org.apache.activemq.command.ActiveMQQueue"
                : type.equals("topic") ? "org.apache.activemq.command.ActiveMQTopic"
                : "org.apache.activemq.ActiveMQConnectionFactory";
    }

    @Override
    Object destination(String type, String name) throws NamingException {
        // ActiveMQ would take what follows a '?' for options, and so name another destination.
        if (name.contains("?")) {
            throw new NamingException("The ActiveMQ client cannot address '" + name + "': it has a '?'.");
        }
        return super.destination(type, name);
    }

    @Override
    Object factory(Map<?, ?> found, Map<?, ?> environment) throws NamingException {
        String url = plainUrl(found.get("openwire_url"), "OpenWire", URL);
        Object factory = create("true".equals(String.valueOf(environment.get("xa")))
                ? "org.apache.activemq.ActiveMQXAConnectionFactory"
                : className("connection_factory"));
        Map<String, Object> settings = new HashMap<>();
        settings.put("prefetchPolicy.all", found.get("prefetch"));
        if (!"".equals(found.get("client_id"))) {
            settings.put("clientID", found.get("client_id"));
        }
        configure(factory, "buildFromMap", settings);

        Registry login = new Registry(environment);
        settings = new HashMap<>();
        settings.put("brokerURL", url);
        settings.put("userName", login.user);
        settings.put("password", login.password);
        configure(factory, "buildFromMap", settings);

        Map<String, Object> own = new HashMap<>();
        environment.forEach((key, value) -> own.put(key.toString(), value));
        configure(factory, "buildFromMap", own);
        return factory;
    }
}
