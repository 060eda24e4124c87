package waypost.jndi;

import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;
import javax.naming.ConfigurationException;
import javax.naming.NamingException;

/** Qpid JMS, over AMQP. */
final class QpidClient extends Client {
    private static final Pattern URL = urls(
            "amqp(s|ws|wss)?://" + HOST_AND_PORT + "(/[\\w/.-]*)?",
            "jms\\.(prefetchPolicy\\.\\w+|redeliveryPolicy\\.\\w+|force(Async|Sync)Send"
                    + "|(send|close|connect|request)Timeout)"
                    + "|amqp\\.(idleTimeout|maxFrameSize|drainTimeout)"
                    + "|transport\\.(connectTimeout|tcpKeepAlive|tcpNoDelay)"
                    + "|failover\\.(randomize|reconnectDelay|(initial|max)ReconnectDelay"
                    + "|useReconnectBackOff|reconnectBackOffMultiplier"
                    + "|(max|startupMax|warnAfter)ReconnectAttempts)");
    private static final Pattern URL_OPTION = Pattern.compile("(amqp|transport|failover)\\.");
    private static final Pattern NOT_QPIDS = Pattern.compile("(java|javax|jakarta|com|org|waypost)\\.|xa$");

    @Override
    String name() {
        return "qpid";
    }

    @Override
    String className(String type) {
        return "org.apache.qpid.jms."
                + (type.equals("queue") ? "JmsQueue" : type.equals("topic") ? "JmsTopic" : "JmsConnectionFactory");
    }

    @Override
    Object factory(Map<?, ?> found, Map<?, ?> environment) throws NamingException {
        String url = plainUrl(found.get("amqp_url"), "AMQP", URL);
        if ("true".equals(String.valueOf(environment.get("xa")))) {
            throw new ConfigurationException("Qpid JMS has no XA. Use ActiveMQ's client for that.");
        }
        Object factory = create(className("connection_factory"));
        Registry login = new Registry(environment);
        Map<String, String> settings = new HashMap<>();
        settings.put("prefetchPolicy.all", String.valueOf(found.get("prefetch")));
        settings.put("username", login.user);
        settings.put("password", login.password);
        settings.put("populateJMSXUserID", "true"); // or other AMQP clients would not see it
        if (!"".equals(found.get("client_id"))) {
            settings.put("clientID", String.valueOf(found.get("client_id")));
        }
        configure(factory, "setProperties", settings);

        Map<String, String> own = new HashMap<>(), ofUrl = new TreeMap<>();
        environment.forEach((given, value) -> {
            String key = given.toString();
            if (URL_OPTION.matcher(key).lookingAt()) {
                ofUrl.put(key, String.valueOf(value));
            } else if (!NOT_QPIDS.matcher(key).lookingAt()) {
                own.put(key.replaceFirst("^jms\\.", ""), String.valueOf(value));
            }
        });
        own.putIfAbsent("remoteURI", withOptions(url, ofUrl));
        Map<?, ?> unused = (Map<?, ?>) configure(factory, "setProperties", own);
        if (!unused.isEmpty()) {
            throw new ConfigurationException("Qpid JMS has no such setting, or not with that value: " + unused.keySet());
        }
        return factory;
    }

    /** An option of failover turns that on. Under it, the others are for each node. */
    private static String withOptions(String url, Map<String, String> options) {
        boolean asksForFailover = options.keySet().stream().anyMatch(key -> key.startsWith("failover."));
        boolean failsOver = url.startsWith("failover:");
        if (!options.isEmpty() && (failsOver ? !url.contains("(") : asksForFailover)) {
            url = "failover:(" + url.replaceFirst("^failover:(//)?", "") + ")";
        }
        for (Map.Entry<String, String> option : options.entrySet()) {
            boolean isNested = (failsOver || asksForFailover) && !option.getKey().startsWith("failover.");
            url += (url.lastIndexOf('?') > url.lastIndexOf(')') ? "&" : "?") + (isNested ? "failover.nested." : "")
                    + option.getKey() + "=" + Registry.escaped(option.getValue());
        }
        return url;
    }
}
