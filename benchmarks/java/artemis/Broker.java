import org.apache.activemq.artemis.core.server.embedded.EmbeddedActiveMQ;
import org.apache.activemq.artemis.spi.core.security.ActiveMQJAASSecurityManager;

/** Runs Artemis by a broker.xml. */
public final class Broker {
    public static void main(String[] arguments) throws Exception {
        new EmbeddedActiveMQ()
                .setConfigResourcePath("file:" + arguments[0])
                .setSecurityManager(new ActiveMQJAASSecurityManager("activemq"))
                .start();
        System.in.read();
    }
}
