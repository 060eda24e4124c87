import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.*;
import javax.naming.InitialContext;

/** A topic publisher and two listeners, which each get a copy. */
public class JndiTopic {
    public static void main(String[] arguments) throws Exception {
        TopicConnectionFactory factory = InitialContext.doLookup("TopicConnectionFactory");
        Topic topic = InitialContext.doLookup("Topic/mytopic");

        TopicConnection connection = factory.createTopicConnection();
        try {
            BlockingQueue<Message> copies = new LinkedBlockingQueue<>();
            for (int subscriber = 0; subscriber < 2; subscriber++) {
                connection.createTopicSession(false, Session.AUTO_ACKNOWLEDGE)
                        .createSubscriber(topic)
                        .setMessageListener(copies::add);
            }
            connection.start();

            TopicSession session = connection.createTopicSession(false, Session.AUTO_ACKNOWLEDGE);
            session.createPublisher(topic).publish(session.createTextMessage("Hello, topic"));
            for (int copy = 0; copy < 2; copy++) {
                System.out.println("A subscriber heard: " + ((TextMessage) copies.take()).getText());
            }
        } finally {
            connection.close();
        }
    }
}
