package waypost.jndi;

import java.util.Hashtable;
import javax.naming.Context;
import javax.naming.NamingException;
import javax.naming.spi.InitialContextFactory;

/**
 * Makes {@code new InitialContext()} ask a Waypost registry.
 *
 * <pre>
 * java.naming.factory.initial=waypost.jndi.WaypostContextFactory
 * java.naming.provider.url=http://127.0.0.1:8161
 * java.naming.security.principal=user
 * java.naming.security.credentials=password or token
 * </pre>
 */
public final class WaypostContextFactory implements InitialContextFactory {
    @Override
    public Context getInitialContext(Hashtable<?, ?> environment) throws NamingException {
        return new RegistryContext(environment == null ? new Hashtable<>() : environment, "");
    }
}
