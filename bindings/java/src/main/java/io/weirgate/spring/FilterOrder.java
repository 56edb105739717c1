package io.weirgate.spring;

import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import org.springframework.boot.web.servlet.FilterRegistrationBean;
import org.springframework.core.env.Environment;

/** Where the filters go in the chain. */
final class FilterOrder {
    /** A class that only Spring Security has. */
    static final String SECURITY = "org.springframework.security.web.FilterChainProxy";

    private FilterOrder() {
    }

    static int ofSecurity(Environment environment) {
        return environment.getProperty("spring.security.filter.order", int.class, -100);
    }

    /** The registration is disabled if only annotations limit. */
    static FilterRegistrationBean<Filter> register(Filter filter, int order, Engines engines) {
        FilterRegistrationBean<Filter> registration = new FilterRegistrationBean<>(filter);
        registration.setOrder(order);
        registration.setDispatcherTypes(DispatcherType.REQUEST);
        registration.setEnabled(engines.forFilter() != null);
        return registration;
    }
}
