package waypost.jndi;

import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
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
        configure(factory, "setProperties", new HashMap<>(Collections.singletonMap("remoteURI", url)));

        Map<String, String> own = new HashMap<>();
        environment.forEach((key, value) -> own.put(key.toString(), String.valueOf(value)));
        configure(factory, "setProperties", own);
        return factory;
    }
}
