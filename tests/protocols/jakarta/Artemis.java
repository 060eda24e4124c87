import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.server.ActiveMQServers;
import org.apache.activemq.artemis.core.settings.impl.AddressSettings;
import org.apache.activemq.artemis.spi.core.security.ActiveMQSecurityManager;

/** Artemis with its defaults, but deleting nothing by itself, for comparison: a data folder, then a URL. */
public final class Artemis {
    public static void main(String[] arguments) throws Exception {
        ConfigurationImpl settings = new ConfigurationImpl();
        settings.setBrokerInstance(new java.io.File(arguments[0]));
        settings.setJMXManagementEnabled(false);
        settings.addAcceptorConfiguration("both", arguments[1] + "?protocols=AMQP,OPENWIRE;supportAdvisory=false");
        settings.addAddressSetting("#", new AddressSettings()
                .setAutoDeleteQueues(false)
                .setAutoDeleteAddresses(false));
        ActiveMQServers.newActiveMQServer(settings, null, new ActiveMQSecurityManager() {
            @Override
            public boolean validateUser(String user, String password) {
                return user.equals(password);
            }

            @Override
            public boolean validateUserAndRole(String user, String password,
                    java.util.Set<org.apache.activemq.artemis.core.security.Role> roles,
                    org.apache.activemq.artemis.core.security.CheckType type) {
                return true;
            }
        }).start();
        System.out.println("READY");
        System.in.read();
        System.exit(0);
    }
}
