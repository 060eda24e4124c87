"""Programs for the two JMS clients, which find their objects by JNDI."""

import json

from messaging.gateways.snippets.target import OWN, Target
from waypost.model.destinations import Name

_quoted = json.dumps  # An ASCII JSON string is a Java string too, whatever the file's encoding.


def _settings(target: Target) -> str:
    return f"""\
        Properties settings = new Properties();
        settings.put(Context.INITIAL_CONTEXT_FACTORY, "waypost.jndi.WaypostContextFactory");
        settings.put(Context.PROVIDER_URL, {_quoted(target.url)});
        settings.put(Context.SECURITY_PRINCIPAL, {_quoted(target.user)});
        settings.put(Context.SECURITY_CREDENTIALS, System.getenv("WAYPOST_PASSWORD"));"""


def _factory(target: Target) -> str:
    return f"(ConnectionFactory) names.lookup({_quoted(target.factory_name)})"


def _destination(target: Target, maker: str) -> str:
    if target.destination is None:
        return f"{maker}.createTemporary{target.kind.title()}()"
    if isinstance(target.destination, Name):
        return f"(Destination) names.lookup({_quoted(target.destination.name)})"
    return f"{maker}.create{target.kind.title()}({_quoted(target.destination.name)})"


def qpid(target: Target) -> str:
    return f"""\
// Needs org.apache.qpid:qpid-jms-client and waypost:waypost-jndi.
import jakarta.jms.*;
import java.util.Properties;
import javax.naming.*;

public class Hello {{
    public static void main(String[] arguments) throws Exception {{
{_settings(target)}
        Context names = new InitialContext(settings);
        ConnectionFactory factory = {_factory(target)};

        try (JMSContext context = factory.createContext()) {{
            Destination {target.kind} = {_destination(target, "context")};
            JMSConsumer consumer = context.createConsumer({target.kind}, "{OWN}");
            context.createProducer().setJMSCorrelationID("hello").send({target.kind}, "hello");
            System.out.println(consumer.receiveBody(String.class, 5000));
        }}
    }}
}}
"""


def spring_boot(target: Target) -> str:
    return f"""\
// Needs spring-boot-starter-jms, org.apache.qpid:qpid-jms-client and waypost:waypost-jndi.
// examples/spring-boot adds a pool, @JmsListener and transactions.
import jakarta.jms.*;
import java.util.Properties;
import javax.naming.*;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Bean;
import org.springframework.jms.core.JmsTemplate;

@EnableAutoConfiguration
public class Hello {{
    @Bean
    Context names() throws NamingException {{
{_settings(target)}
        return new InitialContext(settings);
    }}

    @Bean
    ConnectionFactory connectionFactory(Context names) throws NamingException {{
        return {_factory(target)};
    }}

    public static void main(String[] arguments) throws Exception {{
        try (var spring = SpringApplication.run(Hello.class, arguments);
                JMSContext context = spring.getBean(ConnectionFactory.class).createContext()) {{
            Context names = spring.getBean(Context.class);
            Destination {target.kind} = {_destination(target, "context")};
            JMSConsumer consumer = context.createConsumer({target.kind}, "{OWN}");
            spring.getBean(JmsTemplate.class).convertAndSend({target.kind}, "hello", message -> {{
                message.setJMSCorrelationID("hello");
                return message;
            }});
            System.out.println(consumer.receiveBody(String.class, 5000));
        }}
    }}
}}
"""


def activemq(target: Target) -> str:
    return f"""\
// Needs the ActiveMQ client and waypost-jndi.jar.
import java.util.Properties;
import javax.jms.*;
import javax.naming.*;

public class Hello {{
    public static void main(String[] arguments) throws Exception {{
{_settings(target)}
        Context names = new InitialContext(settings);
        ConnectionFactory factory = {_factory(target)};

        Connection connection = factory.createConnection();
        connection.start();
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        Destination {target.kind} = {_destination(target, "session")};
        MessageConsumer consumer = session.createConsumer({target.kind}, "{OWN}");
        Message message = session.createTextMessage("hello");
        message.setJMSCorrelationID("hello");
        session.createProducer({target.kind}).send(message);
        System.out.println(((TextMessage) consumer.receive(5000)).getText());
        connection.close();
    }}
}}
"""
