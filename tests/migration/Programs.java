import java.util.*;
import java.util.concurrent.*;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQDestination;

/**
 * A shop's senders and consumers, which know a broker only by its address. Each line of input is
 * a verb, a destination and more, divided by tabs. The answer is what that program has done so far.
 */
public final class Programs {
    private static final Map<String, List<String>> done = new ConcurrentHashMap<>();
    private static final Map<String, AutoCloseable> running = new HashMap<>();

    public static void main(String[] arguments) throws Exception {
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); ) {
            String[] words = input.nextLine().split("\t");
            String role = words[1], program = role + words[2];
            List<String> its = done.computeIfAbsent(program, key -> Collections.synchronizedList(new ArrayList<>()));
            Destination destination = ActiveMQDestination.createDestination(words[2], ActiveMQDestination.QUEUE_TYPE);
            if (words[0].equals("count")) {
                Connection connection = new ActiveMQConnectionFactory(words[3]).createConnection(words[4], words[5]);
                its = List.of("" + count(connection, (ActiveMQDestination) destination));
                connection.close();
            } else if (words[0].equals("stop")) {
                running.remove(program).close();
            } else if (words[0].equals("start")) {
                String url = "failover:(" + words[3] + ")?maxReconnectDelay=200";
                Connection connection = new ActiveMQConnectionFactory(url).createConnection(words[4], words[5]);
                running.put(program, role.equals("sender")
                        ? send(connection, destination, its, Integer.parseInt(words[6]))
                        : consume(connection, destination, its));
            }
            System.out.println(String.join(" ", new ArrayList<>(its)));
        }
        System.exit(0);
    }

    /** How many messages ActiveMQ's console would show as not yet acknowledged. */
    private static long count(Connection connection, ActiveMQDestination in) throws JMSException {
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        Message request = session.createMessage();
        request.setJMSReplyTo(session.createTemporaryQueue());
        MessageConsumer replies = session.createConsumer(request.getJMSReplyTo());
        connection.start();
        session.createProducer(in.createDestination("ActiveMQ.Statistics.Destination." + in.getPhysicalName()))
                .send(request);
        MapMessage figures = (MapMessage) replies.receive(30_000);
        return figures.getLong("enqueueCount") - figures.getLong("dequeueCount");
    }

    /** First `burst` at once, and then one now and then. */
    private static AutoCloseable send(Connection connection, Destination to, List<String> sent, int burst)
            throws JMSException {
        Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
        MessageProducer producer = session.createProducer(to);
        for (int n = 0; n < burst; n++) {
            sent.add("" + sent.size());
            producer.send(session.createTextMessage(sent.get(sent.size() - 1)));
        }
        session.commit();
        ScheduledExecutorService clock = Executors.newSingleThreadScheduledExecutor();
        clock.scheduleWithFixedDelay(() -> {
            try {
                producer.send(session.createTextMessage("" + sent.size()));
                session.commit();
                sent.add("" + sent.size());
            } catch (JMSException failure) {
                sent.add("failed:" + failure);
            }
        }, 0, 40, TimeUnit.MILLISECONDS);
        return () -> {
            clock.shutdown();
            clock.awaitTermination(30, TimeUnit.SECONDS);
            connection.close();
        };
    }

    private static AutoCloseable consume(Connection connection, Destination from, List<String> got)
            throws JMSException {
        if (from instanceof Topic) {
            connection.setClientID("books");
        }
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        MessageConsumer consumer = from instanceof Topic topic
                ? session.createDurableSubscriber(topic, "ledger") : session.createConsumer(from);
        consumer.setMessageListener(message -> {
            try {
                got.add(((TextMessage) message).getText());
            } catch (JMSException failure) {
                got.add("failed:" + failure);
            }
        });
        connection.start();
        return connection::close;
    }
}
