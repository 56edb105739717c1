package io.weirgate.spring;

import jakarta.servlet.ServletContext;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import org.apache.catalina.Container;
import org.apache.catalina.Globals;
import org.apache.catalina.Valve;
import org.apache.catalina.WebResourceRoot;
import org.apache.catalina.valves.RemoteIpValve;

/** Reads Tomcat's proxy setting. It is a class of its own so that other servers never load Tomcat's. */
final class TomcatValves {
    /** Documentation addresses, which only a setting that trusts everyone would trust. */
    private static final List<String> UNTRUSTED_ADDRESSES = List.of("203.0.113.77", "2001:db8:77:0:0:0:0:77");
    private static final Pattern WHOLE_RANGE = Pattern.compile("/0\\s*(,|$)");

    private TomcatValves() {
    }

    /** A valve that takes the client's address from {@code header}, and removes what it has read from that. */
    record Forwarding(String header, boolean trustsEveryone) {
    }

    /** Those that a request passes on its way to this application. */
    static List<Forwarding> of(ServletContext context) {
        List<Forwarding> found = new ArrayList<>();
        Object resources = context.getAttribute(Globals.RESOURCES_ATTR);
        Container container = resources instanceof WebResourceRoot root ? root.getContext() : null;
        for (; container != null; container = container.getParent()) {
            for (Valve valve : container.getPipeline().getValves()) {
                if (valve instanceof RemoteIpValve it) {
                    boolean open = coversEveryone(it.getInternalProxies()) || coversEveryone(it.getTrustedProxies());
                    found.add(new Forwarding(it.getRemoteIpHeader(), open));
                }
            }
        }
        return found;
    }

    /** The setting is a regular expression or, from Tomcat 11, a list of ranges. */
    private static boolean coversEveryone(String proxies) {
        if (proxies == null) {
            return false;
        }
        return proxies.contains("/")
                ? WHOLE_RANGE.matcher(proxies).find()
                : UNTRUSTED_ADDRESSES.stream().anyMatch(address -> address.matches(proxies));
    }
}
