package suite;

import static org.junit.Assert.*;

import jakarta.jms.*;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.jms.pool.PooledConnectionFactory;
import org.apache.camel.CamelContext;
import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.component.jms.JmsComponent;
import org.apache.camel.impl.DefaultCamelContext;
import org.junit.Test;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.messaging.simp.broker.BrokerAvailabilityEvent;
import org.springframework.messaging.simp.stomp.StompBrokerRelayMessageHandler;
import org.springframework.messaging.simp.stomp.StompCommand;
import org.springframework.messaging.simp.stomp.StompHeaderAccessor;
import org.springframework.messaging.support.ExecutorSubscribableChannel;
import org.springframework.messaging.support.MessageBuilder;

/** What programs put on top of ActiveMQ's newest client, and of STOMP. */
public class Frameworks extends Fixture {
    private PooledConnectionFactory pool() {
        PooledConnectionFactory pool = new PooledConnectionFactory();
        pool.setConnectionFactory(new ActiveMQConnectionFactory(USER, PASSWORD, URL));
        pool.setMaxConnections(2);
        return pool;
    }

    @Test
    public void aPoolServesATemplate() throws Exception {
        PooledConnectionFactory pool = pool();
        JmsTemplate template = new JmsTemplate(pool);
        template.setReceiveTimeout(WAIT_MS);
        template.setSessionTransacted(true);
        for (String text : numbers(20)) {
            template.convertAndSend(queue, text);
        }
        // Each receive has a new consumer, which prefetches the rest and gives it back.
        for (String text : numbers(20)) {
            Message message = template.receive(queue);
            assertEquals(List.of(text, 1), List.of(text(message), deliveryCount(message)));
        }
        pool.stop();
        expectOnly(queue);
    }

    @Test
    public void camelRoutesInTransactionsAndAsksForReplies() throws Exception {
        PooledConnectionFactory pool = pool();
        try (CamelContext camel = new DefaultCamelContext()) {
            camel.addComponent("jms", JmsComponent.jmsComponent(pool));
            camel.addRoutes(new RouteBuilder() {
                @Override
                public void configure() throws JMSException {
                    from("jms:" + name + ".in?transacted=true&lazyCreateTransactionManager=false")
                            .process(exchange -> {
                                boolean isAgain = exchange.getIn().getHeader("JMSRedelivered", Boolean.class);
                                if (exchange.getIn().getBody().equals("second") && !isAgain) {
                                    throw new RuntimeException("It fails once.");
                                }
                            })
                            .to("jms:" + queue.getQueueName());
                    from("jms:" + name + ".shout").transform(simple("${body}!"));
                }
            });
            camel.start();
            send(plain().createQueue(name + ".in"), "first", "second");
            expect(plain().createConsumer(queue), "first", "second");
            for (String replies : List.of("", "?replyTo=" + name + ".replies&receiveTimeout=50")) {
                assertEquals("hey!", camel.createProducerTemplate().requestBody("jms:" + name + ".shout" + replies, "hey"));
            }
        }
        pool.stop();
    }

    @Test
    public void springsRelayServesItsWebSocketSessions() throws Exception {
        var toClients = new ExecutorSubscribableChannel();
        BlockingQueue<org.springframework.messaging.Message<?>> sent = new LinkedBlockingQueue<>();
        BlockingQueue<Object> events = new LinkedBlockingQueue<>();
        toClients.subscribe(sent::add);
        var relay = new StompBrokerRelayMessageHandler(
                new ExecutorSubscribableChannel(), toClients, new ExecutorSubscribableChannel(), List.of("/topic"));
        relay.setRelayPort(Integer.getInteger("stomp"));
        relay.setSystemLogin(USER);
        relay.setSystemPasscode(PASSWORD);
        relay.setClientLogin(USER);
        relay.setClientPasscode(PASSWORD);
        relay.setApplicationEventPublisher(events::add);
        relay.start();
        assertTrue(((BrokerAvailabilityEvent) next(events)).isBrokerAvailable());

        StompHeaderAccessor connect = of(StompCommand.CONNECT, "browser");
        connect.setAcceptVersion("1.1,1.2");
        connect.setHeartbeat(10_000, 10_000);
        relay.handleMessage(MessageBuilder.createMessage(new byte[0], connect.getMessageHeaders()));
        assertEquals(StompCommand.CONNECTED, StompHeaderAccessor.wrap(next(sent)).getCommand());
        StompHeaderAccessor subscribe = of(StompCommand.SUBSCRIBE, "browser");
        subscribe.setDestination("/topic/" + topic.getTopicName());
        subscribe.setSubscriptionId("sub-0");
        subscribe.setReceipt("subscribed");
        relay.handleMessage(MessageBuilder.createMessage(new byte[0], subscribe.getMessageHeaders()));
        assertEquals("subscribed", StompHeaderAccessor.wrap(next(sent)).getReceiptId());

        StompHeaderAccessor fromTheApplication = of(StompCommand.SEND, null);
        fromTheApplication.setDestination(subscribe.getDestination());
        relay.handleMessage(MessageBuilder.createMessage("by Spring".getBytes(), fromTheApplication.getMessageHeaders()));
        assertEquals("by Spring", new String((byte[]) next(sent).getPayload(), StandardCharsets.UTF_8));
        send(topic, "by JMS");
        var received = next(sent);
        assertEquals("by JMS", new String((byte[]) received.getPayload(), StandardCharsets.UTF_8));
        assertEquals("sub-0", StompHeaderAccessor.wrap(received).getSubscriptionId());
        relay.stop();
    }

    private static StompHeaderAccessor of(StompCommand command, String session) {
        StompHeaderAccessor headers = StompHeaderAccessor.create(command);
        headers.setSessionId(session);
        headers.setLeaveMutable(true);
        return headers;
    }
}
