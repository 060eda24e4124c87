package suite;

import static org.junit.Assert.*;

import java.util.*;
import javax.jms.*;
import org.junit.Test;

/** A message from Java to Java is unchanged. */
public class Messages extends Fixture {
    static final String AWKWARD = "a\0é заказ \uD83D\uDE00";
    static final List<Object> VALUES =
            List.of(true, (byte) -1, (short) 2, 3, 4L, Long.MIN_VALUE, 1.1f, 1.1, Double.NaN, "é");

    @SuppressWarnings("unchecked")
    private <M extends Message> M echo(Session session, M message) throws JMSException {
        session.createProducer(queue).send(message);
        MessageConsumer consumer = session.createConsumer(queue);
        Message received = next(consumer);
        consumer.close();
        assertEquals(message.getClass(), received.getClass());
        return (M) received;
    }

    /** MSG-8 */
    private void everyBody(Session session) throws JMSException {
        for (String text : Arrays.asList(AWKWARD, "\uD83D", "", null, "é".repeat(70_000))) {
            assertEquals(text, echo(session, session.createTextMessage(text)).getText());
        }
        echo(session, session.createMessage());

        BytesMessage bytes = session.createBytesMessage();
        bytes.writeUTF(AWKWARD);
        bytes.writeLong(7);
        bytes = echo(session, bytes);
        assertEquals(AWKWARD, bytes.readUTF());
        assertEquals(7, bytes.readLong());
        assertEquals(0, echo(session, session.createBytesMessage()).getBodyLength());

        List<Object> fields = new ArrayList<>(VALUES);
        fields.addAll(Arrays.asList('x', null, "é".repeat(40_000)));
        MapMessage map = session.createMapMessage();
        StreamMessage stream = session.createStreamMessage();
        for (Object field : fields) {
            map.setObject("k" + fields.indexOf(field), field);
            stream.writeObject(field);
        }
        map.setBytes(AWKWARD, new byte[] {0, -1});
        map.setObject("nested", Map.of("list", List.of(1, 2L)));
        stream.writeString(AWKWARD);
        map = echo(session, map);
        stream = echo(session, stream);
        for (Object field : fields) {
            assertEquals(field, map.getObject("k" + fields.indexOf(field)));
            assertEquals(field, stream.readObject());
        }
        assertArrayEquals(new byte[] {0, -1}, map.getBytes(AWKWARD));
        assertEquals(Map.of("list", List.of(1, 2L)), map.getObject("nested"));
        assertEquals(AWKWARD, stream.readString());
        assertThrows(MessageEOFException.class, stream::readObject);
        assertFalse(echo(session, session.createMapMessage()).getMapNames().hasMoreElements());

        Date date = new Date(7);
        assertEquals(date, echo(session, session.createObjectMessage(date)).getObject());
        assertNull(echo(session, session.createObjectMessage()).getObject());
    }

    @Test
    public void bodies() throws Exception {
        everyBody(plain());
    }

    @Test
    public void compressedBodies() throws Exception {
        everyBody(session(AUTO, "useCompression=true"));
    }

    @Test
    public void largeBody() throws Exception {
        byte[] data = new byte[16 * 1024 * 1024];
        new Random(1).nextBytes(data);
        BytesMessage message = plain().createBytesMessage();
        message.writeBytes(data);
        byte[] received = new byte[data.length];
        assertEquals(data.length, echo(plain(), message).readBytes(received));
        assertTrue(Arrays.equals(data, received));
    }

    /** MSG-1, MSG-2, MSG-3, MSG-7, CONV-1 */
    @Test
    public void headersAndProperties() throws Exception {
        Map<String, Object> properties = new HashMap<>();
        for (Object value : VALUES) {
            properties.put("p" + VALUES.indexOf(value), value);
        }
        properties.putAll(Map.of("my-name.x", "", "char", 'x', "list", List.of(1, 2)));
        properties.put("nothing", null);
        Message sent = plain().createMessage();
        for (Map.Entry<String, Object> property : properties.entrySet()) {
            sent.setObjectProperty(property.getKey(), property.getValue());
        }
        sent.setJMSCorrelationID(AWKWARD);
        sent.setJMSType("order");
        sent.setJMSReplyTo(topic);
        sent.setStringProperty("JMSXGroupID", "g");
        sent.setIntProperty("JMSXGroupSeq", 2);
        plain().createProducer(queue).send(sent, DeliveryMode.NON_PERSISTENT, 7, 600_000);

        Message received = next(plain().createConsumer(queue));
        assertEquals(headers(sent), headers(received));
        assertEquals(propertyNames(sent), propertyNames(received));
        for (String property : properties.keySet()) {
            assertEquals(properties.get(property), received.getObjectProperty(property));
        }
        assertFalse(received.getJMSRedelivered());
        assertEquals(1, deliveryCount(received));
    }

    private static Set<Object> propertyNames(Message message) throws JMSException {
        Set<Object> names = new HashSet<>(Collections.list((Enumeration<?>) message.getPropertyNames()));
        names.remove("JMSXUserID");
        return names;
    }

    private static List<Object> headers(Message m) throws JMSException {
        return List.of(m.getJMSMessageID(), m.getJMSDestination(), m.getJMSTimestamp(),
                m.getJMSExpiration(), m.getJMSPriority(), m.getJMSDeliveryMode(),
                m.getJMSCorrelationID(), m.getJMSType(), m.getJMSReplyTo(),
                m.getStringProperty("JMSXGroupID"), m.getIntProperty("JMSXGroupSeq"));
    }

    /** MSG-16 */
    @Test
    public void aReceivedMessageCanBeSentOn() throws Exception {
        sendWith(queue, "a", "n", 1);
        MessageConsumer consumer = plain().createConsumer(queue);
        Message first = next(consumer);
        String id = first.getJMSMessageID();
        plain().createProducer(queue).send(first);
        Message second = expect(consumer, "a");
        assertEquals(1, second.getIntProperty("n"));
        assertEquals(first.getJMSMessageID(), second.getJMSMessageID());
        assertNotEquals(id, second.getJMSMessageID());
    }
}
