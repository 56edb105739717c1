package io.weirgate.spring;

import jakarta.servlet.ServletException;
import java.io.IOException;
import java.util.Collections;
import java.util.List;
import java.util.regex.Pattern;
import org.apache.catalina.Container;
import org.apache.catalina.Valve;
import org.apache.catalina.connector.Request;
import org.apache.catalina.connector.Response;
import org.apache.catalina.valves.RemoteIpValve;
import org.apache.catalina.valves.ValveBase;

/** Runs ahead of Tomcat's proxy setting, so that Weirgate's trusted proxies can win over it. */
final class OriginalPeerValve extends ValveBase {
    /** Documentation addresses, which only a setting that trusts everyone would trust. */
    private static final List<String> UNTRUSTED_ADDRESSES = List.of("203.0.113.77", "2001:db8:77:0:0:0:0:77");
    private static final Pattern WHOLE_RANGE = Pattern.compile("/0\\s*(,|$)");

    private final Runnable onTrustingEveryone;
    private RemoteIpValve setting;

    private OriginalPeerValve(Runnable onTrustingEveryone) {
        super(true);
        this.onTrustingEveryone = onTrustingEveryone;
    }

    /** Adds one just after the setting's valve, which is among {@code valves} or, from Spring Boot 4.2, before them. */
    static void install(List<Object> valves, Runnable onTrustingEveryone) {
        int place = valves.stream().map(RemoteIpValve.class::isInstance).toList().indexOf(true) + 1;
        valves.add(place, new OriginalPeerValve(onTrustingEveryone));
    }

    /** A pipeline can only be appended to, so this takes the setting's valve out of it and calls that itself. */
    @Override
    public void setContainer(Container engine) {
        super.setContainer(engine);
        for (Valve valve : engine == null ? new Valve[0] : engine.getPipeline().getValves()) {
            if (setting == null && valve instanceof RemoteIpValve found) {
                engine.getPipeline().removeValve(found);
                setting = found;
                if (trustsEveryone(found.getInternalProxies()) || trustsEveryone(found.getTrustedProxies())) {
                    onTrustingEveryone.run();
                }
            }
        }
    }

    @Override
    public void setNext(Valve valve) {
        super.setNext(valve);
        if (setting != null) {
            setting.setNext(valve);
        }
    }

    /** The setting is a regular expression or, from Tomcat 11, a list of ranges. */
    private static boolean trustsEveryone(String proxies) {
        if (proxies == null) {
            return false;
        }
        return proxies.contains("/")
                ? WHOLE_RANGE.matcher(proxies).find()
                : UNTRUSTED_ADDRESSES.stream().anyMatch(address -> address.matches(proxies));
    }

    @Override
    public void invoke(Request request, Response response) throws IOException, ServletException {
        if (setting == null) {
            getNext().invoke(request, response);
            return;
        }
        String header = setting.getRemoteIpHeader();
        List<String> values = Collections.list(request.getHeaders(header));
        request.setAttribute(OriginalPeer.ATTRIBUTE, new OriginalPeer(request.getRemoteAddr(), header, values));
        setting.invoke(request, response);
    }
}
