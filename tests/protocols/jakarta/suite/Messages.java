package suite;

import static org.junit.Assert.*;

import jakarta.jms.*;
import jakarta.jms.Queue;
import java.util.*;
import java.util.concurrent.*;
import org.junit.Test;

public class Messages extends Fixture {
    private Message roundTrip(Message message) throws JMSException {
        plain().createProducer(queue).send(message);
        try (MessageConsumer consumer = plain().createConsumer(queue)) {
            return next(consumer);
        }
    }

    /** MSG-1, MSG-2, MSG-3, MSG-4 */
    @Test
    public void headers() throws Exception {
        Message sent = plain().createMessage();
        sent.setJMSCorrelationID("order:é😀");
        sent.setJMSType("order");
        sent.setJMSReplyTo(topic);
        long before = System.currentTimeMillis();
        plain().createProducer(queue).send(sent, DeliveryMode.NON_PERSISTENT, 7, 600_000);
        Message got = next(plain().createConsumer(queue));
        assertTrue(got.getJMSMessageID().startsWith("ID:"));
        assertEquals(sent.getJMSMessageID(), got.getJMSMessageID());
        assertEquals(List.of(queue, topic, "order:é😀", "order", 7, DeliveryMode.NON_PERSISTENT, false),
                List.of(got.getJMSDestination(), got.getJMSReplyTo(), got.getJMSCorrelationID(), got.getJMSType(),
                        got.getJMSPriority(), got.getJMSDeliveryMode(), got.getJMSRedelivered()));
        assertTrue(got.getJMSTimestamp() >= before);
        assertEquals(sent.getJMSTimestamp() + 600_000, got.getJMSExpiration());
        assertEquals(sent.getJMSDeliveryTime(), got.getJMSDeliveryTime());
        assertEquals(List.of(4, DeliveryMode.PERSISTENT, 0L), defaults(roundTripElsewhere()));
    }

    private Message roundTripElsewhere() throws JMSException {
        Queue other = plain().createQueue(name + ".other");
        send(other, "a");
        return next(plain().createConsumer(other));
    }

    private static List<Object> defaults(Message message) throws JMSException {
        return List.of(message.getJMSPriority(), message.getJMSDeliveryMode(), message.getJMSExpiration());
    }

    /** MSG-6, MSG-7, MSG-9, MSG-10, CONV-1, CONV-2, CONV-3, CONV-4, CONV-5, CONV-6 */
    @Test
    public void properties() throws Exception {
        List<Object> values = List.of(true, (byte) -1, (short) 2, 3, 4L, 1.1f, 1e7, "заказ\0😀", "12");
        Message sent = plain().createMessage();
        for (int n = 0; n < values.size(); n++) {
            sent.setObjectProperty("v" + n, values.get(n));
        }
        sent.setStringProperty("JMSXGroupID", "g");
        sent.setIntProperty("JMSXGroupSeq", 2);
        assertThrows(IllegalArgumentException.class, () -> sent.setIntProperty("", 1));
        Message got = roundTrip(sent);
        for (int n = 0; n < values.size(); n++) {
            assertEquals(values.get(n), got.getObjectProperty("v" + n));
        }
        assertEquals(List.of("g", 2, 1), List.of(got.getStringProperty("JMSXGroupID"), got.getIntProperty("JMSXGroupSeq"), deliveryCount(got)));
        assertEquals(List.of(-1L, 12, "1.0E7", false, false), List.of(got.getLongProperty("v1"), got.getIntProperty("v8"),
                got.getStringProperty("v6"), got.getBooleanProperty("v8"), got.getBooleanProperty("missing")));
        assertThrows(MessageFormatException.class, () -> got.getIntProperty("v4"));
        assertThrows(NumberFormatException.class, () -> got.getIntProperty("missing"));
        assertThrows(MessageNotWriteableException.class, () -> got.setIntProperty("n", 1));
        got.clearProperties();
        got.setIntProperty("n", 1);
    }

    /** MSG-8, MSG-15 */
    @Test
    public void textsAndObjects() throws Exception {
        for (String text : Arrays.asList("a\0é😀", "", null, "x".repeat(3_000_000))) {
            assertEquals(text, text(roundTrip(plain().createTextMessage(text))));
        }
        Message object = roundTrip(plain().createObjectMessage(new ArrayList<>(List.of(1, "a"))));
        assertEquals(List.of(1, "a"), object.getBody(ArrayList.class));
        assertThrows(MessageFormatException.class, () -> object.getBody(String.class));
        assertNull(((ObjectMessage) roundTrip(plain().createObjectMessage())).getObject());
        Message bare = roundTrip(plain().createMessage());
        assertFalse(bare instanceof TextMessage || bare instanceof BytesMessage);
        assertNull(bare.getBody(String.class));
    }

    /** MSG-11, MSG-12, MSG-13 */
    @Test
    public void bytes() throws Exception {
        BytesMessage sent = plain().createBytesMessage();
        sent.writeInt(258);
        sent.writeUTF("é");
        assertThrows(MessageNotReadableException.class, sent::readInt);
        BytesMessage got = (BytesMessage) roundTrip(sent);
        assertArrayEquals(new byte[] {0, 0, 1, 2, 0, 2, (byte) 0xc3, (byte) 0xa9}, got.getBody(byte[].class));
        assertEquals(258 + "é", got.readInt() + got.readUTF());
        assertThrows(MessageEOFException.class, got::readByte);
        assertEquals(0, ((BytesMessage) roundTrip(plain().createBytesMessage())).getBodyLength());
    }

    /** MSG-14, MSG-16 */
    @Test
    public void mapsAndStreams() throws Exception {
        List<Object> values = Arrays.asList(true, (byte) 1, (short) 2, 3, 4L, 5f, 6d, 'é', "😀", null);
        MapMessage map = plain().createMapMessage();
        StreamMessage stream = plain().createStreamMessage();
        for (int n = 0; n < values.size(); n++) {
            map.setObject("v" + n, values.get(n));
            stream.writeObject(values.get(n));
        }
        stream.writeBytes(new byte[] {1, 2});
        MapMessage gotMap = (MapMessage) roundTrip(map);
        map.setInt("v0", 0);
        StreamMessage gotStream = (StreamMessage) roundTrip(stream);
        for (int n = 0; n < values.size(); n++) {
            assertEquals(values.get(n), gotMap.getObject("v" + n));
            assertEquals(values.get(n), gotStream.readObject());
        }
        assertEquals(1, gotStream.readBytes(new byte[1]));
        assertThrows(MessageFormatException.class, gotStream::readInt);
        assertEquals(0, ((MapMessage) roundTrip(map)).getInt("v0"));
    }

    /** MSG-5 */
    @Test
    public void aProducerHasItsDestinationOrIsGivenOne() throws Exception {
        MessageConsumer subscriber = plain().createConsumer(topic), receiver = plain().createConsumer(queue);
        MessageProducer anonymous = plain().createProducer(null);
        anonymous.send(queue, plain().createTextMessage("q"));
        anonymous.send(topic, plain().createTextMessage("t"));
        expect(receiver, "q");
        expect(subscriber, "t");
        assertThrows(UnsupportedOperationException.class, () -> anonymous.send(plain().createMessage()));
        assertThrows(UnsupportedOperationException.class, () -> plain().createProducer(queue).send(topic, plain().createMessage()));
    }

    @Test
    public void everyTypeOfIdSurvives() throws Exception {
        for (String type : List.of("UUID", "UUID_STRING", "PREFIXED_UUID_STRING")) {
            Session session = session(AUTO, "messageIDPolicy.messageIDType=" + type);
            Message sent = session.createMessage();
            sent.setJMSCorrelationIDAsBytes(new byte[] {0, -1});
            session.createProducer(queue).send(sent);
            try (MessageConsumer consumer = plain().createConsumer(queue)) {
                Message got = next(consumer);
                assertEquals(sent.getJMSMessageID(), got.getJMSMessageID());
                assertArrayEquals(new byte[] {0, -1}, got.getJMSCorrelationIDAsBytes());
            }
        }
    }
}
