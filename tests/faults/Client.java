import java.io.FileOutputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import javax.jms.Connection;
import javax.jms.ConnectionFactory;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.TextMessage;
import javax.jms.TransactionRolledBackException;

/**
 * A client of the fault run, on ActiveMQ's client or Qpid JMS. history.py has the log's form.
 *
 * <p>Usage: Client ROLE NAME LOG RATE URL. A commit that throws is logged as unknown, because the
 * failover transport reports a rollback whenever the answer was lost.
 */
public final class Client {
    private static final String[] DESTINATIONS = {"shared", "ordered", "inbound", "events"};
    private static FileOutputStream log;

    private static void log(String... words) throws IOException {
        log.write((String.join(" ", words) + "\n").getBytes());
    }

    private static Destination find(Session session, String name) throws JMSException {
        return name.equals("events") ? session.createTopic(name) : session.createQueue(name);
    }

    private static void send(Connection connection, String name, double rate) throws Exception {
        Session plain = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        Session transacted = connection.createSession(true, Session.SESSION_TRANSACTED);
        MessageProducer single = plain.createProducer(null), batch = transacted.createProducer(null);
        Random chance = new Random(name.hashCode());
        for (int number = 0; ; ) {
            long started = System.nanoTime();
            int pick = chance.nextInt(4), count = chance.nextBoolean() ? 1 : 20;
            List<String> targets = count == 1
                    ? List.of(DESTINATIONS[pick])
                    : List.of(DESTINATIONS[pick], DESTINATIONS[(pick + 1) % 4]);
            List<String> ids = new ArrayList<>();
            while (ids.size() < count) ids.add(name + ":" + number++);
            log("try", ids.get(0), String.join(",", targets), String.join(" ", ids));
            try {
                for (String target : targets) {
                    for (String id : ids) {
                        (count == 1 ? single : batch).send(find(plain, target), plain.createTextMessage(id));
                    }
                }
                if (count > 1) transacted.commit();
                log("ok", ids.get(0));
            } catch (TransactionRolledBackException unknown) {
                transacted.rollback();
            }
            Thread.sleep(Math.max(0, (long) (count * 1000 / rate) - (System.nanoTime() - started) / 1_000_000));
        }
    }

    private static MessageConsumer open(Session session, String lane) throws JMSException {
        return lane.startsWith("events")
                ? session.createDurableSubscriber(session.createTopic("events"), "java")
                : session.createConsumer(session.createQueue(lane));
    }

    private static void consume(Connection connection, String lane) throws Exception {
        Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
        MessageConsumer consumer = open(session, lane);
        while (true) {
            List<String> ids = new ArrayList<>();
            for (Message message = consumer.receive(); message != null; ) {
                String id = ((TextMessage) message).getText();
                log("got", lane, message.getStringProperty("JMSXDeliveryCount"), id);
                log("named", lane, id, message.getJMSMessageID(), "" + message.getJMSTimestamp());
                if (!ids.contains(id)) ids.add(id);
                message = ids.size() < 50 ? consumer.receive(5) : null;
            }
            try {
                session.commit();
                log("acked", lane, String.join(" ", ids));
            } catch (TransactionRolledBackException unknown) {
                session.rollback();
                if (connection.getMetaData().getJMSProviderName().equals("QpidJMS")) {
                    consumer.close(); // as docs/amqp.md advises
                    consumer = open(session, lane);
                }
            }
        }
    }

    public static void main(String[] args) {
        try {
            log = new FileOutputStream(args[2], true);
            String type = args[4].contains("amqp:")
                    ? "org.apache.qpid.jms.JmsConnectionFactory"
                    : "org.apache.activemq.ActiveMQConnectionFactory";
            ConnectionFactory factory = (ConnectionFactory) Class.forName(type)
                    .getConstructor(String.class, String.class, String.class)
                    .newInstance("token", System.getenv("WAYPOST_TOKEN"), args[4]);
            Connection connection = factory.createConnection();
            if (args[0].startsWith("events")) connection.setClientID("java");
            connection.start();
            if (args[0].equals("send")) send(connection, args[1], Double.parseDouble(args[3]));
            else consume(connection, args[0]);
        } catch (Exception error) {
            error.printStackTrace();
            System.exit(1);
        }
    }
}
