import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.MessageProperties;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;

/** The RabbitMQ client, on a durable queue with publisher confirms. */
final class RabbitClient implements Drive.Client {
    private final Drive run;
    private final ConnectionFactory factory = new ConnectionFactory();
    private final List<Connection> connections = new ArrayList<>();

    RabbitClient(Drive run, int port, String queueType) throws Exception {
        this.run = run;
        factory.setHost("127.0.0.1");
        factory.setPort(port);
        channel().queueDeclare(run.name, true, false, false, Map.of("x-queue-type", queueType));
    }

    private Channel channel() throws Exception {
        Connection connection = factory.newConnection();
        connections.add(connection);
        return connection.createChannel();
    }

    @Override
    public void listen(int number) throws Exception {
        Channel channel = channel();
        channel.basicQos(1000);
        channel.basicConsume(run.name, false, new DefaultConsumer(channel) {
            private int taken;

            @Override
            public void handleDelivery(
                    String tag, Envelope envelope, AMQP.BasicProperties properties, byte[] body)
                    throws IOException {
                run.received(number, body);
                if (++taken % run.batch == 0) {
                    channel.basicAck(envelope.getDeliveryTag(), run.batch > 1);
                }
                run.settled();
            }
        });
    }

    @Override
    public Drive.Sender sender() throws Exception {
        Channel channel = channel();
        channel.confirmSelect();
        Semaphore room = new Semaphore(run.ahead);
        if (run.ahead > 0) {
            long[] highest = {0};
            channel.addConfirmListener((number, multiple) -> {
                room.release((int) Math.max(0, number - highest[0]));
                highest[0] = Math.max(highest[0], number);
            }, (number, multiple) -> System.err.println("RabbitMQ refused message " + number));
        }
        AMQP.BasicProperties properties = run.persistent
                ? MessageProperties.MINIMAL_PERSISTENT_BASIC
                : MessageProperties.MINIMAL_BASIC;
        return new Drive.Sender() {
            @Override
            public void send(int index, byte[] body) throws IOException {
                if (run.ahead > 0) room.acquireUninterruptibly();
                channel.basicPublish("", run.name, properties, body);
            }

            @Override
            public void confirm() throws Exception {
                channel.waitForConfirmsOrDie();
            }
        };
    }

    @Override
    public void close() throws Exception {
        if (run.receives) connections.get(0).createChannel().queueDelete(run.name);
        for (Connection connection : connections) connection.close();
    }
}
