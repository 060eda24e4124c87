import org.apache.activemq.broker.BrokerFactory;
import org.apache.activemq.broker.BrokerPlugin;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.plugin.StatisticsBrokerPlugin;

/** ActiveMQ by an activemq.xml; or with its defaults, scheduler and statistics: a data folder, then URLs. */
public final class ActiveMq {
    public static void main(String[] arguments) throws Exception {
        BrokerService broker = arguments.length == 1
                ? BrokerFactory.createBroker("xbean:file:" + arguments[0])
                : withDefaults(arguments);
        broker.start();
        System.out.println("READY");
        System.in.read();
        broker.stop();
    }

    private static BrokerService withDefaults(String[] arguments) throws Exception {
        BrokerService broker = new BrokerService();
        broker.setDataDirectory(arguments[0]);
        broker.setUseJmx(false);
        broker.setSchedulerSupport(true);
        broker.setPlugins(new BrokerPlugin[] {new StatisticsBrokerPlugin()});
        for (int n = 1; n < arguments.length; n++) {
            broker.addConnector(arguments[n]);
        }
        return broker;
    }
}
