import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.locks.LockSupport;

/**
 * Drives a broker with its own Java client; drive.py is the twin for the Python client.
 *
 * <p>Usage: Drive jms URL USER PASSWORD, Drive stomp PORT USER PASSWORD, or Drive rabbitmq PORT QUEUE_TYPE.
 */
public final class Drive {
    /** One broker's client, for one run. */
    interface Client {
        void listen(int consumer) throws Exception;

        Sender sender() throws Exception;

        void close() throws Exception;
    }

    interface Sender {
        /** With `ahead` set, waits while that many are unconfirmed. */
        void send(int index, byte[] body) throws Exception;

        /** Returns once the broker has confirmed all that was sent. */
        void confirm() throws Exception;
    }

    final String name;
    final int count, senders, consumers, batch, size, rate, ahead;
    final boolean persistent, topic, selective, sends, receives, reconnects;
    private final AtomicIntegerArray tallies;
    private final long[] latencies;
    private final CountDownLatch left;

    private Drive(String line) {
        String[] words = line.split(" ");
        name = words[0];
        int[] n = Arrays.stream(words, 1, words.length).mapToInt(Integer::parseInt).toArray();
        count = n[0];
        senders = n[1];
        consumers = n[2];
        batch = n[3];
        size = n[4];
        rate = n[5];
        ahead = n[6];
        persistent = n[7] == 1;
        topic = n[8] == 1;
        selective = n[9] == 1;
        sends = n[10] == 1;
        receives = n[11] == 1;
        reconnects = n[12] == 1;
        tallies = new AtomicIntegerArray(receives ? count * (topic ? consumers : 1) : 0);
        latencies = new long[rate > 0 ? count : 1];
        left = new CountDownLatch(tallies.length());
    }

    void received(int consumer, byte[] body) {
        ByteBuffer stamp = ByteBuffer.wrap(body);
        int index = stamp.getInt();
        if (rate > 0) latencies[index] = System.nanoTime() - stamp.getLong();
        tallies.incrementAndGet((topic ? consumer * count : 0) + index);
    }

    void settled() {
        left.countDown();
    }

    private Void send(Sender sender, int first, int last) throws Exception {
        long started = System.nanoTime();
        for (int index = first; index < last; index++) {
            if (rate > 0) {
                long due = started + (index - first) * 1_000_000_000L / rate;
                while (System.nanoTime() < due) LockSupport.parkNanos(due - System.nanoTime());
            }
            byte[] body = new byte[size];
            ThreadLocalRandom.current().nextBytes(body);
            ByteBuffer.wrap(body).putInt(index).putLong(System.nanoTime());
            sender.send(index, body);
            if (ahead == 0 && (index + 1 - first) % batch == 0) sender.confirm();
        }
        return null;
    }

    private String measure(Client client) throws Exception {
        long started = System.nanoTime();
        for (int consumer = 0; receives && consumer < consumers; consumer++) client.listen(consumer);
        List<Callable<Void>> jobs = new ArrayList<>();
        int each = count / senders;
        for (int n = 0; sends && n < senders; n++) {
            Sender sender = client.sender();
            int first = n * each;
            jobs.add(() -> send(sender, first, first + each));
        }
        ExecutorService threads = Executors.newFixedThreadPool(senders);
        if (sends) started = System.nanoTime();
        for (Future<Void> job : threads.invokeAll(jobs, 1800, TimeUnit.SECONDS)) job.get();
        boolean complete = left.await(1800, TimeUnit.SECONDS);
        double seconds = (System.nanoTime() - started) / 1e9;
        threads.shutdown();
        client.close();
        for (int i = 0; i < tallies.length(); i++) complete &= tallies.get(i) == 1;
        if (!complete) throw new IllegalStateException("A message was lost or repeated.");
        Arrays.sort(latencies);
        int n = latencies.length;
        return seconds + " " + latencies[n / 2] + " " + latencies[n * 99 / 100];
    }

    public static void main(String[] args) {
        try (BufferedReader orders = new BufferedReader(new InputStreamReader(System.in))) {
            for (String line; (line = orders.readLine()) != null; ) {
                Drive run = new Drive(line);
                Client client = switch (args[0]) {
                    case "jms" -> new JmsClient(run, args[1], args[2], args[3]);
                    case "stomp" -> new StompClient(run, Integer.parseInt(args[1]), args[2], args[3]);
                    default -> new RabbitClient(run, Integer.parseInt(args[1]), args[2]);
                };
                System.out.println(run.measure(client));
            }
        } catch (Exception error) {
            error.printStackTrace();
            System.exit(1);
        }
    }
}
