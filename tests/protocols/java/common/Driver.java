package suite;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import javax.jms.*;

/**
 * A JMS client that tests steer by lines of JSON, so that one JVM serves them all.
 * A value is a pair of its JMS type and its text; bytes are hexadecimal.
 */
public class Driver extends Fixture {
    private final Map<Object, Connection> owners = new HashMap<>();
    private final Map<Object, MessageConsumer> consumers = new HashMap<>();
    private final Map<Object, Message> received = new HashMap<>();
    private final Session sending = confirming();

    private Driver() throws JMSException {}

    @SuppressWarnings("unchecked")
    public static void main(String[] arguments) throws Exception {
        ObjectMapper json = new ObjectMapper();
        Driver driver = new Driver();
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null; ) {
            Map<String, Object> answer = new HashMap<>();
            try {
                answer.put("result", driver.obey(json.readValue(line, Map.class)));
            } catch (Exception | AssertionError error) {
                answer.put("error", error.toString());
            }
            System.out.write(json.writeValueAsBytes(answer));
            System.out.println();
        }
        System.exit(0);
    }

    private Object obey(Map<String, Object> order) throws Exception {
        Object receiver = order.get("receiver");
        switch ((String) order.get("do")) {
            case "send":
                return send(order);
            case "open":
                owners.put(receiver, connect());
                Session session = owners.get(receiver).createSession(false, CLIENT);
                Destination source = order.get("source") == null
                        ? session.createTemporaryQueue() : parse(order.get("source"));
                consumers.put(receiver, session.createConsumer(source, (String) order.get("selector")));
                return spell(source);
            case "receive":
                received.put(receiver, next(consumers.get(receiver)));
                return describe(received.get(receiver));
            case "acknowledge":
                received.get(receiver).acknowledge();
                return null;
            default:
                owners.remove(receiver).close();
                return null;
        }
    }

    private static Destination parse(Object text) {
        return text == null ? null : destination((String) text);
    }

    private String send(Map<String, Object> order) throws Exception {
        Message message = withBody((String) order.get("kind"), order.get("body"));
        for (Map.Entry<?, ?> property : ((Map<?, ?>) order.get("properties")).entrySet()) {
            message.setObjectProperty((String) property.getKey(), read(property.getValue()));
        }
        message.setJMSCorrelationID((String) order.get("correlation_id"));
        message.setJMSType((String) order.get("type"));
        message.setJMSReplyTo(parse(order.get("reply_to")));
        Destination target = parse(order.get("destination"));
        int mode = (Boolean) order.get("persistent") ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT;
        sending.createProducer(target).send(message, mode, (Integer) order.get("priority"), (Integer) order.get("ttl_ms"));
        return message.getJMSMessageID();
    }

    private Message withBody(String kind, Object body) throws JMSException {
        switch (kind) {
            case "text":
                return sending.createTextMessage((String) read(body));
            case "bytes":
                BytesMessage bytes = sending.createBytesMessage();
                bytes.writeBytes((byte[]) read(body));
                return bytes;
            case "map":
                MapMessage map = sending.createMapMessage();
                for (Map.Entry<?, ?> entry : ((Map<?, ?>) body).entrySet()) {
                    map.setObject((String) entry.getKey(), read(entry.getValue()));
                }
                return map;
            case "stream":
                StreamMessage stream = sending.createStreamMessage();
                for (Object field : (List<?>) body) {
                    stream.writeObject(read(field));
                }
                return stream;
            default:
                return sending.createObjectMessage((String) read(body));
        }
    }

    private static Map<String, Object> describe(Message message) throws JMSException {
        Map<String, Object> properties = new HashMap<>();
        for (Object name : Collections.list((Enumeration<?>) message.getPropertyNames())) {
            properties.put((String) name, write(message.getObjectProperty((String) name)));
        }
        Map<String, Object> result = new HashMap<>();
        result.put("id", message.getJMSMessageID());
        result.put("destination", spell(message.getJMSDestination()));
        result.put("correlation_id", message.getJMSCorrelationID());
        result.put("type", message.getJMSType());
        result.put("reply_to", message.getJMSReplyTo() == null ? null : spell(message.getJMSReplyTo()));
        result.put("priority", message.getJMSPriority());
        result.put("persistent", message.getJMSDeliveryMode() == DeliveryMode.PERSISTENT);
        result.put("expires", message.getJMSExpiration() > 0);
        result.put("count", deliveryCount(message));
        result.put("user", message.getStringProperty("JMSXUserID"));
        result.put("properties", properties);
        result.put("body", bodyOf(message));
        return result;
    }

    private static Object bodyOf(Message message) throws JMSException {
        if (message instanceof BytesMessage bytes) {
            byte[] data = new byte[(int) bytes.getBodyLength()];
            bytes.readBytes(data);
            return write(data);
        }
        if (message instanceof MapMessage map) {
            Map<Object, Object> entries = new HashMap<>();
            for (Object name : Collections.list((Enumeration<?>) map.getMapNames())) {
                entries.put(name, write(map.getObject((String) name)));
            }
            return entries;
        }
        if (message instanceof StreamMessage stream) {
            List<Object> fields = new ArrayList<>();
            try {
                while (true) {
                    fields.add(write(stream.readObject()));
                }
            } catch (MessageEOFException end) {
                return fields;
            }
        }
        return write(message instanceof ObjectMessage object ? object.getObject() : text(message));
    }

    private static Object read(Object value) {
        String type = (String) ((List<?>) value).get(0), text = (String) ((List<?>) value).get(1);
        return switch (type) {
            case "boolean" -> Boolean.valueOf(text);
            case "byte" -> Byte.valueOf(text);
            case "short" -> Short.valueOf(text);
            case "int" -> Integer.valueOf(text);
            case "long" -> Long.valueOf(text);
            case "float" -> Float.valueOf(text);
            case "double" -> Double.valueOf(text);
            case "char" -> text.charAt(0);
            case "bytes" -> HexFormat.of().parseHex(text);
            default -> text;
        };
    }

    private static List<String> write(Object value) {
        if (value instanceof byte[] data) {
            return List.of("bytes", HexFormat.of().formatHex(data));
        }
        String type = value.getClass().getSimpleName().toLowerCase();
        return List.of(type.replace("integer", "int").replace("character", "char"), value.toString());
    }
}
