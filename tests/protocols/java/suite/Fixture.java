package suite;

import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;

/** What the tests need to know of ActiveMQ's client. */
public abstract class Fixture extends Common {
    final Queue queue = new ActiveMQQueue(name + ".queue");
    final Topic topic = new ActiveMQTopic(name + ".topic");

    @Override
    Connection connectTo(String url, String... options) throws JMSException {
        String query = "?jms.redeliveryPolicy.initialRedeliveryDelay=0"
                + "&jms.redeliveryPolicy.redeliveryDelay=0";
        for (String option : options) {
            query += "&jms." + option;
        }
        ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory(url + query);
        factory.setTrustAllPackages(true);
        return started(factory.createConnection(USER, PASSWORD));
    }

    XASession xaSession() throws JMSException {
        return xaSession(URL);
    }

    XASession xaSession(String url) throws JMSException {
        XAConnectionFactory factory =
                new ActiveMQXAConnectionFactory(url + "?jms.redeliveryPolicy.initialRedeliveryDelay=0");
        return started(factory.createXAConnection(USER, PASSWORD)).createXASession();
    }

    /** A session whose sends are all confirmed. */
    Session confirming() throws JMSException {
        return session(AUTO, "alwaysSyncSend=true", "watchTopicAdvisories=false");
    }

    /** From the form "queue://name". */
    static Destination destination(String text) {
        return ActiveMQDestination.createDestination(text, ActiveMQDestination.QUEUE_TYPE);
    }

    static String spell(Destination destination) {
        return destination.toString();
    }
}
