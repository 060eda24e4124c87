package suite;

import static org.junit.Assert.*;

import java.util.List;
import java.util.Map;
import java.util.concurrent.*;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.junit.Test;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;

public class Spring extends Fixture {
    private final ConnectionFactory factory = new ActiveMQConnectionFactory(USER, PASSWORD, URL);

    /** The template opens and closes a connection and a consumer for each call. */
    @Test
    public void template() throws Exception {
        JmsTemplate template = new JmsTemplate(factory);
        template.setReceiveTimeout(WAIT_MS);
        template.convertAndSend(queue, Map.of("id", 7L));
        template.convertAndSend(queue, "second");
        assertEquals(Map.of("id", 7L), template.receiveAndConvert(queue));
        assertFalse(template.receive(queue).getJMSRedelivered());
    }

    /** With nothing cached, each failure closes the consumer, so the broker does the counting. */
    @Test
    public void transactedContainerWithoutCaching() throws Exception {
        BlockingQueue<Integer> counts = new LinkedBlockingQueue<>();
        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(factory);
        container.setDestination(queue);
        container.setSessionTransacted(true);
        container.setCacheLevel(DefaultMessageListenerContainer.CACHE_NONE);
        container.setErrorHandler(expected -> {});
        container.setMessageListener(
                (org.springframework.jms.listener.SessionAwareMessageListener<Message>) (message, session) -> {
                    counts.add(deliveryCount(message));
                    if (deliveryCount(message) < 3) {
                        throw new IllegalArgumentException("not yet");
                    }
                });
        container.afterPropertiesSet();
        container.start();
        send(queue, "a");
        assertEquals(List.of(1, 2, 3), List.of(next(counts), next(counts), next(counts)));
        container.shutdown();
        expectOnly(queue);
    }
}
