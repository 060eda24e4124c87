package billing;

import jakarta.jms.ConnectionFactory;
import java.util.Properties;
import javax.naming.Context;
import javax.naming.NamingException;
import org.messaginghub.pooled.jms.JmsPoolConnectionFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.jms.support.destination.JndiDestinationResolver;
import org.springframework.jndi.JndiTemplate;

/** Takes the connection factory, and every destination, from Waypost's registry. */
@Configuration
class Waypost {
    @Bean
    JndiTemplate names(
            @Value("${waypost.url}") String url,
            @Value("${waypost.user}") String user,
            @Value("${waypost.password}") String password) {
        Properties settings = new Properties();
        settings.put(Context.INITIAL_CONTEXT_FACTORY, "waypost.jndi.WaypostContextFactory");
        settings.put(Context.PROVIDER_URL, url);
        settings.put(Context.SECURITY_PRINCIPAL, user);
        settings.put(Context.SECURITY_CREDENTIALS, password);
        return new JndiTemplate(settings);
    }

    @Bean(destroyMethod = "stop")
    JmsPoolConnectionFactory connectionFactory(JndiTemplate names) throws NamingException {
        JmsPoolConnectionFactory pool = new JmsPoolConnectionFactory();
        pool.setConnectionFactory(names.lookup("ConnectionFactory", ConnectionFactory.class));
        return pool;
    }

    @Bean
    JndiDestinationResolver destinations(JndiTemplate names) {
        JndiDestinationResolver resolver = new JndiDestinationResolver();
        resolver.setJndiTemplate(names);
        return resolver;
    }
}
