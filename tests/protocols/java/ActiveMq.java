import org.apache.activemq.broker.BrokerService;

/** ActiveMQ with its defaults and its scheduler, for comparison: a data folder, then URLs. */
public final class ActiveMq {
    public static void main(String[] arguments) throws Exception {
        BrokerService broker = new BrokerService();
        broker.setDataDirectory(arguments[0]);
        broker.setUseJmx(false);
        broker.setSchedulerSupport(true);
        for (int n = 1; n < arguments.length; n++) {
            broker.addConnector(arguments[n]);
        }
        broker.start();
        System.out.println("READY");
        System.in.read();
        broker.stop();
    }
}
