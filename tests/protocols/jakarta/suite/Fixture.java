package suite;

import jakarta.jms.*;
import java.util.function.Consumer;
import org.apache.qpid.jms.*;

/** What the tests need to know of Qpid JMS. */
public abstract class Fixture extends Common {
    static final int INDIVIDUAL = 101;

    final Queue queue = new JmsQueue(name + ".queue");
    final Topic topic = new JmsTopic(name + ".topic");

    /** Each option is one for the client's URL, without the "jms.". */
    static JmsConnectionFactory factory(String url, String... options) {
        String query = options.length == 0 ? "" : (url.contains("?") ? "&jms." : "?jms.");
        return new JmsConnectionFactory(USER, PASSWORD, url + query + String.join("&jms.", options));
    }

    @Override
    Connection connectTo(String url, String... options) throws JMSException {
        return started(factory(url, options).createConnection());
    }

    /** A session whose sends are all confirmed, and name their user. */
    Session confirming() throws JMSException {
        return session(AUTO, "forceSyncSend=true", "populateJMSXUserID=true");
    }

    /** From the form "queue://name". The address of a temporary has that form already. */
    static Destination destination(String text) {
        String name = text.substring(text.indexOf("://") + 3);
        return text.startsWith("temp-queue:") ? new JmsTemporaryQueue(text)
                : text.startsWith("topic:") ? new JmsTopic(name) : new JmsQueue(name);
    }

    static String spell(Destination destination) {
        JmsDestination own = (JmsDestination) destination;
        return (own.isTemporary() ? "" : own.isTopic() ? "topic://" : "queue://") + own.getAddress();
    }

    void inContext(int mode, Consumer<JMSContext> work) {
        try (JMSContext context = factory(URL).createContext(mode)) {
            work.accept(context);
        }
    }
}
