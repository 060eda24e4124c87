package waypost.jndi;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UnsupportedEncodingException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.net.URLEncoder;
import java.util.Base64;
import java.util.Map;
import javax.naming.*;

/** Calls the registry's REST API, as a context's environment says. */
final class Registry {
    private static final int TIMEOUT_MS = 10_000;
    private static final int MAX_ANSWER_BYTES = 16 * 1024 * 1024;

    final String user;
    final String password;
    private final String urls;

    Registry(Map<?, ?> environment) {
        user = text(environment.get(Context.SECURITY_PRINCIPAL), "");
        password = text(environment.get(Context.SECURITY_CREDENTIALS), "");
        urls = text(environment.get(Context.PROVIDER_URL), "http://127.0.0.1:8161");
    }

    private static String text(Object value, String otherwise) {
        if (value instanceof char[]) {
            return new String((char[]) value);
        }
        if (value instanceof byte[]) {
            return new String((byte[]) value, UTF_8);
        }
        return value == null ? otherwise : value.toString();
    }

    static String escaped(String text) {
        try {
            return URLEncoder.encode(text, "UTF-8").replace("+", "%20");
        } catch (UnsupportedEncodingException impossible) {
            throw new AssertionError(impossible);
        }
    }

    /** The JSON at /api/v1/resource/name, from the first of the comma-separated URLs to answer. */
    Object get(String resource, String name, String query) throws NamingException {
        NamingException failure = null;
        for (String url : urls.trim().split("\\s*,\\s*")) {
            if (!url.matches("https?://[^@\\s]+")) {
                throw new ConfigurationException(Context.PROVIDER_URL
                        + " must be Waypost's HTTP address, such as http://127.0.0.1:8161.");
            }
            try {
                String path = escaped(name).replace("%2F", "/");
                return get(url.replaceAll("/+$", "") + "/api/v1/" + resource + "/" + path + query);
            } catch (IOException | IllegalArgumentException error) {
                failure = new CommunicationException("No registry answers at " + url + ": " + error);
                failure.setRootCause(error);
            }
        }
        throw failure;
    }

    private Object get(String url) throws IOException, NamingException {
        HttpURLConnection http = (HttpURLConnection) URI.create(url).toURL().openConnection();
        http.setConnectTimeout(TIMEOUT_MS);
        http.setReadTimeout(TIMEOUT_MS);
        http.setInstanceFollowRedirects(false); // the login is for this address alone
        http.setRequestProperty("Accept", "application/json");
        String login = Base64.getEncoder().encodeToString((user + ":" + password).getBytes(UTF_8));
        http.setRequestProperty("Authorization", "Basic " + login);
        int status = http.getResponseCode();
        if (status == 200) {
            return read(http.getInputStream());
        }
        Object answer = status >= 400 && status < 500 ? read(http.getErrorStream()) : null;
        if (!(answer instanceof Map)) {
            throw new IOException("HTTP status " + status);
        }
        Map<?, ?> error = (Map<?, ?>) answer;
        throw refusal(status, String.valueOf(error.get("code")), String.valueOf(error.get("message")));
    }

    private static Object read(InputStream stream) throws IOException {
        ByteArrayOutputStream body = new ByteArrayOutputStream();
        try (InputStream in = stream) {
            byte[] chunk = new byte[8192];
            for (int size; in != null && (size = in.read(chunk)) > 0; ) {
                body.write(chunk, 0, size);
                if (body.size() > MAX_ANSWER_BYTES) {
                    throw new IOException("the answer is over " + MAX_ANSWER_BYTES + " bytes");
                }
            }
        }
        return Json.parse(body.toString("UTF-8"));
    }

    private static NamingException refusal(int status, String code, String message) {
        switch (code) {
            case "NameNotFound":
                return new NameNotFoundException(message);
            case "NotContext":
                return new NotContextException(message);
            case "InvalidName":
                return new InvalidNameException(message);
            case "LinkLoop":
                return new LinkLoopException(message);
            default:
                if (status == 401 || status == 429) {
                    return new AuthenticationException(message);
                }
                return status == 403 ? new NoPermissionException(message) : new NamingException(message);
        }
    }
}
