package waypost.jndi;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Reads the registry's answers, since the JDK has no JSON. Numbers and booleans stay text. */
final class Json {
    private static final int MAX_DEPTH = 16;

    private final String text;
    private int position;

    private Json(String text) {
        this.text = text;
    }

    static Object parse(String text) throws IOException {
        try {
            return new Json(text).value(0);
        } catch (IndexOutOfBoundsException | IllegalArgumentException error) {
            throw new IOException("the answer is not JSON", error);
        }
    }

    private Object value(int depth) {
        require(depth < MAX_DEPTH);
        if (take('{')) {
            Map<Object, Object> members = new HashMap<>();
            while (!take('}')) {
                require(members.isEmpty() || take(','));
                Object name = value(depth + 1);
                require(take(':'));
                members.put(name, value(depth + 1));
            }
            return members;
        }
        if (take('[')) {
            List<Object> items = new ArrayList<>();
            while (!take(']')) {
                require(items.isEmpty() || take(','));
                items.add(value(depth + 1));
            }
            return items;
        }
        return take('"') ? string() : word();
    }

    private String string() {
        StringBuilder result = new StringBuilder();
        for (char next; (next = text.charAt(position++)) != '"'; result.append(next)) {
            if (next == '\\' && text.charAt(position) == 'u') {
                next = (char) Integer.parseInt(text.substring(position + 1, position + 5), 16);
                position += 5;
            } else if (next == '\\') {
                next = "\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(text.charAt(position++)));
            }
        }
        return result.toString();
    }

    private String word() {
        int start = position;
        while (",]} \t\r\n".indexOf(text.charAt(position)) < 0) {
            position++;
        }
        String word = text.substring(start, position);
        require(word.matches("true|false|null|-?[0-9][0-9.eE+-]*"));
        return word.equals("null") ? null : word;
    }

    private boolean take(char wanted) {
        while (Character.isWhitespace(text.charAt(position))) {
            position++;
        }
        boolean found = text.charAt(position) == wanted;
        position += found ? 1 : 0;
        return found;
    }

    private void require(boolean condition) {
        if (!condition) {
            throw new IllegalArgumentException("unexpected text at offset " + position);
        }
    }
}
