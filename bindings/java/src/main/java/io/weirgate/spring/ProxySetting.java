package io.weirgate.spring;

import io.weirgate.internal.Engine;
import jakarta.servlet.ServletContext;
import java.lang.reflect.Method;
import java.util.List;
import java.util.Locale;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.cloud.CloudPlatform;
import org.springframework.core.env.Environment;
import org.springframework.util.ReflectionUtils;
import org.springframework.web.filter.ForwardedHeaderFilter;

/** Finds out whose forwarding headers the server believes, so that no client can choose its own address. */
final class ProxySetting implements BeanPostProcessor {
    private static final String STRATEGY = "server.forward-headers-strategy";
    private static final String STRATEGY_FROM_4_2 = "server.request.header.forwarded.strategy";

    private final Environment environment;
    /** The setting that trusts everyone, or null. */
    private volatile String open;

    ProxySetting(Environment environment) {
        this.environment = environment;
    }

    /** By reflection, because Spring Boot 3 and 4 keep Tomcat's factory in different packages. */
    @Override
    @SuppressWarnings("unchecked")
    public Object postProcessAfterInitialization(Object bean, String name) {
        Method valves = ReflectionUtils.findMethod(bean.getClass(), "getEngineValves");
        if (valves != null && ReflectionUtils.invokeMethod(valves, bean) instanceof List<?> list) {
            OriginalPeerValve.install((List<Object>) list, () -> open = "server.tomcat.remoteip");
        }
        return bean;
    }

    boolean isOpen() {
        return open != null;
    }

    /** Throws if the engine would take a client's word for its address. */
    void check(Engine engine, ServletContext context) {
        String server = context.getServerInfo().toLowerCase(Locale.ROOT);
        if (engine.enabled() && isNative() && (server.contains("jetty") || server.contains("undertow"))) {
            throw new IllegalArgumentException(context.getServerInfo() + " believes every client's forwarding headers "
                    + "and hides its true address: set " + strategy() + "=framework and weirgate.trusted-proxies");
        }
        String filter = ForwardedHeaderFilter.class.getName();
        if (context.getFilterRegistrations().values().stream().anyMatch(it -> filter.equals(it.getClassName()))) {
            open = environment.containsProperty(strategy()) ? strategy() + "=framework" : "ForwardedHeaderFilter";
        }
        if (open != null) {
            engine.refuseOpenProxy(open);
        }
    }

    private boolean isNative() {
        CloudPlatform platform = CloudPlatform.getActive(environment);
        String byDefault = platform != null && platform.isUsingForwardHeaders() ? "native" : "none";
        return environment.getProperty(strategy(), byDefault).strip().matches("(?i)native|web.?server");
    }

    private String strategy() {
        return environment.containsProperty(STRATEGY_FROM_4_2) ? STRATEGY_FROM_4_2 : STRATEGY;
    }
}
