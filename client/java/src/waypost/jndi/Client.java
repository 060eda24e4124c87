package waypost.jndi;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Map;
import java.util.regex.Pattern;
import javax.naming.ConfigurationException;
import javax.naming.NamingException;

/**
 * A JMS client, which builds the three kinds of object that a name can hold.
 *
 * <p>Its classes are found by reflection, so that one jar serves both javax.jms and jakarta.jms.
 * Their names are fixed here: the server never chooses a class.
 */
abstract class Client {
    static final String SETTING = "waypost.client";
    static final String HOST_AND_PORT = "([\\w.-]+|\\[[0-9a-fA-F:.]+\\]):\\d+";
    private static final int MAX_URL_LENGTH = 4000;

    /** The one that the environment names, or else the one that the program has. */
    static Client of(Map<?, ?> environment) throws NamingException {
        Object named = environment.get(SETTING);
        for (Client client : new Client[] {new ActiveMqClient(), new QpidClient()}) {
            if (named == null ? client.isPresent() : client.name().equals(named.toString().trim())) {
                return client;
            }
        }
        throw new ConfigurationException(named == null
                ? "Put Qpid JMS or ActiveMQ's client on the class path."
                : SETTING + " must be qpid or activemq, not '" + named + "'.");
    }

    abstract String name();

    /** For "queue", "topic" or "connection_factory". */
    abstract String className(String type);

    /** The registry's settings, then the context's login, then the environment's own settings. */
    abstract Object factory(Map<?, ?> found, Map<?, ?> environment) throws NamingException;

    Object destination(String type, String name) throws NamingException {
        return create(className(type), name);
    }

    private boolean isPresent() {
        try {
            load(className("queue"));
            return true;
        } catch (ClassNotFoundException | NoClassDefFoundError absent) {
            return false;
        }
    }

    /**
     * A broker URL can do much more than connect: start a broker from a remote file, say, or trust
     * every serialized class. So only plain forms come from the registry.
     */
    static String plainUrl(Object given, String protocol, Pattern allowed) throws NamingException {
        String url = String.valueOf(given);
        if (url.length() > MAX_URL_LENGTH || !allowed.matcher(url).matches()) {
            throw new NamingException("The factory's " + protocol + " URL is not a plain address or "
                    + "failover with tuning options, so it is not taken from the registry: " + url);
        }
        return url;
    }

    /** One node, or failover over several. Each may have options that match {@code names}. */
    static Pattern urls(String node, String names) {
        String option = "(" + names + ")=[\\w.-]+";
        String query = "(\\?" + option + "(&" + option + ")*)?";
        String nodes = node + query + "(," + node + query + ")*";
        return Pattern.compile(node + query + "|failover:(//)?(" + nodes + "|\\(" + nodes + "\\)" + query + ")");
    }

    static Object create(String className, String... name) throws NamingException {
        try {
            Class<?> type = load(className);
            return name.length == 0
                    ? type.getConstructor().newInstance()
                    : type.getConstructor(String.class).newInstance(name[0]);
        } catch (ReflectiveOperationException | NoClassDefFoundError error) {
            throw failure("Cannot make a " + className, error);
        }
    }

    static Object configure(Object factory, String method, Map<String, ?> settings) throws NamingException {
        try {
            Method setter = factory.getClass().getMethod(method, Map.class);
            return setter.invoke(factory, settings);
        } catch (ReflectiveOperationException error) {
            throw failure("Cannot configure the connection factory", error);
        }
    }

    private static Class<?> load(String name) throws ClassNotFoundException {
        try {
            return Class.forName(name, false, Thread.currentThread().getContextClassLoader());
        } catch (ClassNotFoundException notThere) {
            return Class.forName(name);
        }
    }

    private static NamingException failure(String what, Throwable error) {
        Throwable cause = error instanceof InvocationTargetException ? error.getCause() : error;
        NamingException failure = new ConfigurationException(what + ": " + cause);
        failure.setRootCause(cause);
        return failure;
    }
}
