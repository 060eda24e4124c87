import java.util.concurrent.CompletableFuture;
import javax.jms.*;
import javax.naming.Context;
import javax.naming.InitialContext;

/** A queue sender and a listener that know only two names. */
public class JndiQueue {
    public static void main(String[] arguments) throws Exception {
        Context names = new InitialContext();
        QueueConnectionFactory factory = (QueueConnectionFactory) names.lookup("QueueConnectionFactory");
        Queue queue = (Queue) names.lookup("Queue/myqueue");

        QueueConnection connection = factory.createQueueConnection();
        try {
            QueueSession sending = connection.createQueueSession(false, Session.AUTO_ACKNOWLEDGE);
            sending.createSender(queue).send(sending.createTextMessage("Hello, queue"));

            // The message waits in the queue until a receiver comes.
            CompletableFuture<Message> heard = new CompletableFuture<>();
            QueueSession receiving = connection.createQueueSession(false, Session.AUTO_ACKNOWLEDGE);
            receiving.createReceiver(queue).setMessageListener(heard::complete);
            connection.start();
            System.out.println("The receiver heard: " + ((TextMessage) heard.get()).getText());
        } finally {
            connection.close();
        }
    }
}
