package io.weirgate.internal;

import java.util.List;
import java.util.Map;

/**
 * An HTTP request, as far as the policy {@link Needs} it. What it does not need is null.
 *
 * @param target the path and query, still percent-encoded
 * @param mount the start of the target that leads to the application, such as its context path
 * @param headers a flat list: name, value, name, value
 * @param user the signed-in user, or null; a {@code user} among the attributes wins
 */
public record RequestHead(String method, String target, String mount, String peer, List<String> headers, String user,
        Map<String, ?> attributes) {

    byte[] texts() {
        Texts texts = new Texts().add(method).add(target).add(mount).add(peer);
        for (String header : headers) {
            texts.add(header);
        }
        if (user != null) {
            texts.add("user").add(Values.attribute("user", user));
        }
        return Values.addAttributes(texts, attributes).toArray();
    }
}
